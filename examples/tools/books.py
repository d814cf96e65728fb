"""The shop's database, which the tools in this folder use directly."""

import json
import os
import sqlite3
from contextlib import closing


def find_order(order_id: str) -> str:
    return json.dumps({"order_id": order_id, "status": "delivered", "eta": "3 March", "amount": "$18.00"})


def pay_back(order_id: str) -> str:
    with closing(sqlite3.connect(os.environ["SHOP_DB"], isolation_level=None)) as books:
        row = books.execute("INSERT INTO refunds (order_id, amount) VALUES (?, '$18.00')", (order_id,))
        return json.dumps({"refund_id": f"R{row.lastrowid}", "amount": "$18.00"})
