import pytest

from aavalid.model.suggestions import likely_ids, role_of

NAMES = {
    "person": "user_id, userid, User ID, CustomerID, user, fullVisitorId, user_pseudo_id, id_user, customer_no, uid",
    "group": "store_id, Store, session_id, SchoolID, org_uuid",
    "id": "id, order_id, orderid, region_id, riderId, UUID",
    "arm": "variant_id, VARIANT_NAME, arm, test group, group, is_treatment, version, variation_id, ab_group, "
    "treatment_flg, treattype, trt, properties.variant",
    "label": "week, created_at, event_timestamp, phone, zip_code, invoice_no, experiment_id, day_of_week, rownames",
    None: "paid, valid, bid, revenue, users, is_member, n_order_id, has_id, age_group, days, time, phone_calls, device",
}


@pytest.mark.parametrize("role", NAMES)
def test_a_name_shows_a_columns_role(role):
    names = NAMES[role].split(", ")
    assert {name: role_of(name) for name in names} == dict.fromkeys(names, role)


def test_the_likeliest_unit_comes_first_and_an_arm_is_no_id():
    columns = ["variant_id", "region_id", "store_id", "spend", "user_id"]
    assert likely_ids(columns) == ["user_id", "store_id", "region_id"]
