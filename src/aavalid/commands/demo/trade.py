"""The shop's tables: ordinary trade, with a few incidents planted far outside it."""

from datetime import date, timedelta

import numpy as np
import pandas as pd

NIGHTS = 14
WINDOW_DAYS = 7
DAYS_AHEAD = 14  # so that `aavalid run` still finds data for a while after the demo is built
CUSTOMERS = 12_000
GIFT_CARDS_A_DAY = 220
BULK_BUYS_A_DAY = 10  # 70 a week: plenty for two even arms, too few for an arm of 10%
WARRANTIES_A_DAY = 4  # 28 a week: enough for a difference, too few to divide by
EXPERIMENT_DAYS = 7  # How long both experiments have run by the last night
EXPERIMENT_TRAFFIC = 0.4
EXPRESS_TIME = 0.9  # Of the usual delivery time
CRASH_RATE = 0.45


def shop_tables(last_night: date, seed: int = 0) -> dict[str, pd.DataFrame]:
    """Until they are dated, days count from the last night, whose window is days -7 to -1."""
    rng = np.random.default_rng(seed)
    days = np.arange(-NIGHTS - WINDOW_DAYS, DAYS_AHEAD)
    platforms = rng.choice(["android", "ios", "web"], CUSTOMERS, p=[0.25, 0.3, 0.45])
    visits = _visits(rng, days)
    orders = _orders(rng, visits)

    orders.loc[_first_rows(orders, day=-1), "amount"] = 96_000  # a wholesale order, just in time for the last night
    visits.loc[_first_rows(visits, day=-4, count=2), "page_views"] = 40_000  # two crawlers
    visits.loc[_first_rows(visits, day=-WINDOW_DAYS - 1), "searches"] = 9_000  # a load test, just out of the window

    recent = visits[visits["day"] >= -EXPERIMENT_DAYS].drop_duplicates("customer_id")
    express, search = (_exposed(rng, name, recent, platforms) for name in ("express_delivery", "new_search"))
    entry_days = orders["customer_id"].map(express[express["arm"] == "new"].set_index("customer_id")["day"])
    orders.loc[orders["day"] >= entry_days, "delivery_hours"] *= EXPRESS_TIME
    orders["delivery_hours"] = orders["delivery_hours"].round()
    # The new search crashes on iOS, often before the exposure is logged.
    is_lost = (search["arm"] == "new") & (search["platform"] == "ios") & (rng.random(len(search)) < CRASH_RATE)
    exposures = pd.concat([express, search[~is_lost]], ignore_index=True)

    for table in (visits, orders, exposures):
        table["day"] = table["day"].map({day: last_night + timedelta(days=int(day)) for day in days})
    customers = pd.DataFrame({"customer_id": np.arange(CUSTOMERS), "platform": platforms})
    return {"customers": customers, "visits": visits, "orders": orders, "exposures": exposures}


def _visits(rng: np.random.Generator, days: np.ndarray) -> pd.DataFrame:
    loyalty = rng.beta(2, 4, CUSTOMERS)
    day_index, customer_id = np.nonzero(rng.random((len(days), CUSTOMERS)) < loyalty)
    minutes = np.ceil(rng.gamma(1.5, 4, len(customer_id))).astype(int)
    return pd.DataFrame(
        {
            "day": days[day_index],
            "customer_id": customer_id,
            "minutes": minutes,
            "page_views": 1 + rng.poisson(minutes * 0.8),
            "searches": rng.poisson(1.2, len(customer_id)),
        }
    )


def _orders(rng: np.random.Generator, visits: pd.DataFrame) -> pd.DataFrame:
    # A third of customers order often, and each lives at one distance from the depot: their orders are dependent.
    appetite = rng.choice([0.03, 0.7], CUSTOMERS, p=[2 / 3, 1 / 3])
    hours_away = rng.uniform(12, 72, CUSTOMERS)
    placed = rng.poisson(appetite[visits["customer_id"]])
    orders = visits.loc[visits.index.repeat(placed), ["day", "customer_id"]].reset_index(drop=True)
    count = len(orders)
    orders["items"] = 1 + rng.poisson(1.5, count)
    orders["amount"] = np.ceil(orders["items"] * rng.gamma(6, 2, count))
    orders["delivery_hours"] = np.round(hours_away[orders["customer_id"]] + rng.gamma(2, 3, count))

    # Fixed daily counts of the rare things keep each night's story the same.
    turn = orders.sample(frac=1, random_state=rng).groupby("day").cumcount().sort_index()
    cards = np.select([turn < BULK_BUYS_A_DAY, turn < GIFT_CARDS_A_DAY], [rng.integers(10, 60, count), 1])
    orders["gift_card_amount"] = cards * rng.choice([15, 20, 25], count)
    orders["charged_back"] = turn == GIFT_CARDS_A_DAY
    has_warranty = turn.between(GIFT_CARDS_A_DAY + 1, GIFT_CARDS_A_DAY + WARRANTIES_A_DAY)
    orders["warranty_amount"] = has_warranty * np.ceil(rng.gamma(4, 20, count))
    return orders


def _exposed(rng: np.random.Generator, name: str, first_visits: pd.DataFrame, platforms: np.ndarray) -> pd.DataFrame:
    entered = first_visits.loc[rng.random(len(first_visits)) < EXPERIMENT_TRAFFIC, ["customer_id", "day"]]
    arms = rng.choice(["control", "new"], len(entered))
    return entered.assign(experiment=name, arm=arms, platform=platforms[entered["customer_id"]])


def _first_rows(table: pd.DataFrame, day: int, count: int = 1) -> "pd.Index[int]":
    return table.index[table["day"] == day][:count]
