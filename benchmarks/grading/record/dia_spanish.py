"""Dia, a GTK 2 diagram editor, in Spanish."""

SCREEN = 1280, 720, 12, 0.65
LITERAL = {1, 5, 6, 9, 10}
NOT_DONE = {3: "wrong place (below)", 7: "omitted", 9: "wrong value (150)", 10: "cancelled (menu closed)"}


def start(d):
    d.env["LANG"] = "es_ES.UTF-8"
    d.launch("dia --nosplash", "Diagram")


def play(d):
    d.click(60, 141, "box tool chosen", done=[1])
    d.drag(450, 260, 630, 340, "rectangle drawn", done=[2])
    d.click(100, 141, "ellipse tool chosen")
    d.drag(520, 456, 630, 520, "ellipse drawn below")
    d.click(60, 177, "line tool chosen")
    d.drag(540, 340, 540, 420, "arrow joins shapes", done=[4])
    d.click(21, 141, "text tool chosen", done=[5])
    d.click(670, 305, "empty text placed")
    d.type("Entrada", "Entrada typed", done=[6])
    d.click(720, 400, "text deselected")
    d.click(143, 33, "Ver menu open")
    d.click(220, 263, "grid hidden", done=[8])
    d.click(525, 66, "zoom value selected", times=3)
    d.type("150", "150 typed")
    d.key("Return", "zoomed to 150%")
    d.click(36, 33, "Archivo menu open")
    d.hover(215, 150, 0.5)
    d.key("Escape", "menu closed", rest=0.9)
