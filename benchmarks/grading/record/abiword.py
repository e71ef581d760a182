"""AbiWord, a GTK 3 word processor, on a made-up notice."""

SCREEN = 1920, 1080, 24, 0.65
LITERAL = {2, 3, 6, 8, 10}
NOT_DONE = {3: "wrong value (18)", 7: "undone", 9: "omitted", 10: "omitted"}
NOTICE = """Walking club outing
We meet at the station on Friday at nine.
Parking is free behind the bakery.
Please bring:
Boots
Water
A packed lunch

"""


def start(d):
    d.write("notice.txt", NOTICE)
    d.spawn("abiword --to=abw notice.txt").wait()
    d.launch("abiword notice.abw", "notice")
    # AbiWord can miss being maximised. Full screen and back makes it fit the page to the window.
    d.xdo("key", "F11", "sleep", 2, "key", "F11", "sleep", 2)


def play(d):
    d.drag(700, 420, 279, 420, "first line selected")
    d.click(483, 107, "first line bold", done=[1])
    d.click(646, 107, "first line centred", done=[2])
    d.click(433, 107, "size list open")
    d.click(390, 345, "size 18")
    d.click(700, 474, "Friday selected", times=2)
    d.type("Saturday", "Saturday typed", done=[4])
    d.drag(279, 512, 790, 512, "parking sentence selected")
    d.key("Delete", "parking sentence deleted")
    d.key("ctrl+z", "parking sentence back")
    d.click(600, 720, "caret on the last line", rest=0.3)  # Only the caret moves, so this is no state.
    d.type("See you there!", "greeting typed", done=[6])
    d.drag(282, 586, 470, 658, "three items selected")
    d.click(806, 107, "items bulleted", done=[5])
    d.click(267, 31, "Tools menu open")
    d.click(315, 107, "word count shown", done=[8], rest=1.2)
