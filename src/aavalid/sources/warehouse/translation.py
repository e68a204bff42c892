"""Our own SQL, which is written in DuckDB's dialect, in a warehouse's."""

from sqlglot import exp, parse_one

from aavalid.sources.query.dialect import DUCKDB, HASH, Dialect

# MySQL runs only what is in /*!version */, and MariaDB only what is in /*M! */.
_EXACT_COLLATION = "/*!80017 utf8mb4_0900_bin */ /*M! utf8mb4_nopad_bin */"


def translated(select: str, dialect: Dialect) -> str:
    if dialect is DUCKDB:
        return select.strip()
    tree = parse_one(select, "duckdb")
    for adjust in dialect.adjustments:
        tree = adjust(tree)
    for call in [call for call in tree.find_all(exp.Anonymous) if call.name == HASH]:
        call.replace(exp.Var(this=f"({str(dialect.hash).format(call.expressions[0].sql(dialect.name))})"))
    return tree.sql(dialect.name, copy=False)


def with_standard_floats(tree: exp.Expr) -> exp.Expr:
    """sqlglot's generic dialect writes DOUBLE, which standard SQL lacks."""
    for cast in tree.find_all(exp.Cast):
        if cast.is_type("double"):
            cast.set("to", exp.DataType(this=exp.DType.USERDEFINED, kind="DOUBLE PRECISION"))
    return tree


def for_redshift(tree: exp.Expr) -> exp.Expr:
    """Keeps to what Redshift's manual allows, in forms that PostgreSQL reads too, so that they can be tested there."""
    for node in list(tree.find_all(exp.Cast, exp.Ordered, exp.Literal)):
        if isinstance(node, exp.Cast) and node.is_type("varchar", "text"):  # A plain VARCHAR cuts at 256 bytes.
            node.set("to", exp.DataType.build("VARCHAR(65535)"))
        elif isinstance(node, exp.Ordered):  # A window takes no NULLS FIRST. Steps are sorted again when they are read.
            node.set("nulls_first", bool(node.args.get("desc")))
        elif node.is_number and "e" in node.name:  # Its decimals have at most 38 digits.
            node.replace(exp.cast(exp.Literal.string(node.name), "double"))
    return tree


def with_exact_text(tree: exp.Expr) -> exp.Expr:
    """Makes MySQL compare whatever the statement casts to text letter for letter, as every other warehouse does."""
    for cast in list(tree.find_all(exp.Cast)):
        if cast.is_type("varchar", "text"):
            collated = cast.replace(exp.Collate(expression=exp.Var(this=_EXACT_COLLATION)))
            collated.set("this", cast)
    return tree
