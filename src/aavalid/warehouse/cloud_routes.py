"""Routes to the warehouses whose drivers are extras."""

from aavalid.warehouse.routes import Route

CLOUD_ROUTES: dict[str, type[Route]] = {}
