"""DB Browser for SQLite, a Qt 5 program."""

import sqlite3

SCREEN = 1280, 720, 15, 0.65
LITERAL = {1, 5, 6, 8, 10}
NOT_DONE = {3: "wrong order (cheapest first)", 7: "omitted", 8: "wrong tab (Execute SQL)", 9: "cancelled"}
DATA = """
create table orders (plant text, amount integer);
create table plants (name text, kind text, price real, stock integer);
insert into orders values ('Tulip', 40), ('Mint', 6), ('Birch', 1);
insert into plants values ('Birch', 'tree', 24.5, 8), ('Basil', 'herb', 2.2, 60), ('Tulip', 'bulb', 0.8, 300),
    ('Lavender', 'herb', 4.9, 12), ('Maple', 'tree', 31.0, 5), ('Mint', 'herb', 1.9, 44),
    ('Crocus', 'bulb', 0.5, 210), ('Holly', 'evergreen shrub', 12.75, 17);
"""


def start(d):
    sqlite3.connect(d.home / "nursery.db").executescript(DATA).connection.close()
    d.write(".config/sqlitebrowser/sqlitebrowser.conf", "[checkversion]\nenabled=false\n")
    d.launch("sqlitebrowser nursery.db", "nursery.db")


def play(d):
    d.click(208, 99, "Browse Data shows orders", done=[1])
    d.click(110, 136, "table list open")
    d.click(100, 153, "plants table shown", done=[2])
    d.click(243, 170, "sorted by rising price")
    d.click(150, 193, "kind filter focused")
    d.type("herb", "filtered to herbs", done=[5], rest=1)
    d.click(291, 275, "Lavender stock selected", times=2)
    d.type("35", "35 in cell editor")
    d.click(1230, 269, "stock reads 35", done=[4])
    d.click(370, 61, "changes written", done=[6])
    d.click(428, 99, "Execute SQL tab")
    d.click(80, 99, "Database Structure tab")
    d.click(65, 136, "table dialog open", rest=0.9)
    d.type("pots", "pots typed")
    d.click(934, 624, "table dialog cancelled")
    d.click(1110, 61, "database closed", done=[10], rest=1)
