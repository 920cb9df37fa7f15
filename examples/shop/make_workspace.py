"""Write workspace/shop.db beside this file. The customers are invented."""

import sqlite3
from contextlib import closing
from pathlib import Path

DATA = """
create table customers (id integer primary key, name text, email text, city text);
create table orders (id integer primary key, customer_id integer, item text, total real, status text);
create table refunds (id integer primary key, order_id integer, amount real, reason text);
insert into customers values
    (71, 'Ada Lind', 'ada@example.com', 'Leeds'),
    (72, 'Ben Oka', 'ben@example.com', 'York'),
    (73, 'Chen Wu', 'chen@example.com', 'Hull');
insert into orders values
    (1001, 71, 'kettle', 39.9, 'delivered'),
    (1002, 71, 'toaster', 24.5, 'pending'),
    (1003, 72, 'lamp', 60, 'shipped'),
    (1004, 73, 'blender', 85, 'pending');
"""

path = Path(__file__).with_name("workspace") / "shop.db"
path.parent.mkdir(exist_ok=True)
path.unlink(missing_ok=True)
with closing(sqlite3.connect(path)) as database:
    database.executescript(DATA)
