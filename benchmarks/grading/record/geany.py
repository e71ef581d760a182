"""Geany, a GTK 3 code editor."""

SCREEN = 1920, 1080, 30, 0.75
LITERAL = {1, 6, 7, 8, 9}
NOT_DONE = {2: "wrong value (0.12)", 4: "undone", 8: "wrong box (Match only a whole word)", 9: "omitted"}
SOURCE = """TAX_RATE = 0.19

PRICES = {
    "apples": 1.20,
    "pears": 1.45,
    "plums": 2.10,
}


def total(basket):
    net = sum(PRICES[name] * count for name, count in basket.items())
    print("debug: net is", net)
    return round(net * (1 + TAX_RATE), 2)


def restock(shelf, name, count):
    shelf[name] = shelf.get(name, 0) + count
    return shelf
"""


def start(d):
    d.write("shop.py", SOURCE)
    d.write(".config/geany/geany.conf", "[VTE]\nload_vte=false\n")
    d.launch("geany shop.py", "shop.py")


def play(d):
    d.click(95, 171, "restock symbol selected", done=[1])
    d.click(322, 149, "rate digits selected", times=2)
    d.type("12", "rate reads 0.12")
    d.click(520, 336, "debug line current")
    d.key("ctrl+e", "debug line commented", done=[3])
    d.click(450, 217, "pears line current")
    d.key("ctrl+d", "pears line doubled")
    d.click(163, 31, "View menu open")
    d.click(250, 283, "message pane hidden", done=[5])
    d.key("ctrl+z", "second pears line gone")
    d.click(109, 31, "Search menu open")
    d.click(135, 57, "Find dialog open", done=[6], rest=0.9)
    d.type("price", "price typed", done=[7])
    d.click(976, 568, "whole word ticked")
    d.hover(1190, 650, 0.3)
    d.click(935, 650, "Find dialog closed")
    d.click(183, 73, "file saved", done=[10], rest=0.35)
    d.hover(640, 420, 1.2)
