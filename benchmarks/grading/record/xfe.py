"""Xfe, a file manager built on the FOX toolkit, on made-up files."""

SCREEN = 1024, 768, 20, 0.75
CARET = 5  # FOX draws its caret with serifs.
LITERAL = {1, 2, 6, 8, 9}
NOT_DONE = {3: "wrong file (water bill)", 5: "cancelled", 7: "omitted", 8: "omitted"}
FILES = {"gas bill": 40, "water bill": 25, "old draft": 90, "timetable": 10, "untitled": 60}


def start(d):
    for name, lines in FILES.items():
        d.write(f"Documents/{name}.txt", "For practice only.\n" * lines)
    d.write("Documents/.reminders", "Water the plants.\n")
    d.write("Music/playlist.txt", "Scales\n")
    (d.home / "Pictures").mkdir()
    for name, colour in {"beach": "tan", "garden": "green"}.items():
        d.spawn(f"ffmpeg -nostdin -f lavfi -i color={colour} -frames:v 1 Pictures/{name}.png").wait()
    columns = "name_size=400\nsize_size=120\ntype_size=180\next_size=110\nmodd_size=215\n"
    options = "root_warn=0\nfile_tooltips=0\n"  # These and the wide columns keep permissions out of sight.
    d.write(".config/xfe/xferc", f"[OPTIONS]\n{options}[LEFT PANEL]\n{columns}")
    d.launch("xfe", "Xfe")
    d.xdo("key", "ctrl+F1", "sleep", 1)  # Hides the folder tree.


def play(d):
    d.click(70, 216, "Documents open", times=2, done=[1])
    d.key("F7", "new folder dialog")
    d.type("Bills", "Bills typed")
    d.key("Return", "Bills listed", done=[2])
    d.drag(80, 321, 60, 216, "drop menu for the water bill")
    d.click(120, 250, "drop menu closed", rest=0.3)
    d.act(["sleep", 0.1], "water bill gone", rest=1.7)  # Xfe refreshes the list on a timer.
    d.click(80, 300, "untitled.txt selected")
    d.key("F2", "rename dialog")
    d.type("letter", "letter typed")
    d.key("Return", "letter.txt listed", done=[4])
    d.click(80, 279, "old draft selected")
    d.key("Delete", "trash question")
    d.click(188, 364, "question dismissed")
    d.click(450, 173, "sorted by size", done=[6], rest=0.3)
    d.hover(430, 420, 0.4)  # Leaves before the heading's tooltip shows.
    d.click(213, 90, "big icons", done=[9])
    d.click(145, 148, "home folder")
    d.click(98, 366, "Pictures open", times=2, done=[10], rest=1.2)
