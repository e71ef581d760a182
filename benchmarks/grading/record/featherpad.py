"""FeatherPad, a Qt 5 text editor, on three made-up files."""

SCREEN = 1280, 720, 30, 0.7
LITERAL = {1, 4, 7, 8, 10}
NOT_DONE = {4: "undone", 5: "wrong order (Z to A)", 7: "omitted", 8: "wrong tab (recipe.txt)"}
FILES = {
    "shopping.txt": "milk\nbread\napples\nmilk\ntea\ncarrots",
    "recipe.txt": "Baked apples\n\nHeat the oven to 180 degrees.\nCore four apples.\nBake for 30 minutes.\n",
    "notes.txt": "The class meets in room 4.\nBring a memory stick.\n",
}


def start(d):
    for name, text in FILES.items():
        d.write(name, text)
    d.write(".config/featherpad/fp.conf", "[window]\nhideSearchbar=true\n")
    # As root, FeatherPad shows a warning banner.
    d.launch("featherpad --standalone notes.txt shopping.txt recipe.txt", "txt", user=1000)


def play(d):
    d.click(270, 98, "shopping.txt shown", done=[1], rest=0.3)
    d.hover(330, 230, 0.7)
    d.click(110, 29, "Options menu open")
    d.click(156, 54, "line numbers on")
    d.drag(200, 160, 200, 177, "second milk selected")
    d.key("BackSpace", "second milk removed", done=[3])
    d.key("ctrl+End", "caret at the end", rest=0.6)
    d.key("Return", "new line", rest=0.5)
    d.type("rice", "rice added", done=[2])
    d.key("ctrl+a", "list selected")
    d.click(58, 29, "Edit menu open")
    d.click(136, 363, "sorted Z to A")
    d.key("ctrl+l", "line numbers off")
    d.click(88, 61, "list saved", done=[6], rest=0.5)
    d.click(197, 98, "recipe.txt closed", rest=0.3)
    d.hover(300, 200, 0.7)
    d.click(20, 61, "blank tab", done=[9], rest=0.3)
    d.hover(420, 260, 0.5)
    d.type("Menu for Monday", "heading typed", done=[10], rest=1.1)
