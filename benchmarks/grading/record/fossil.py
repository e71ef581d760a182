"""Fossil's web interface in Chromium, on a made-up garden club. This is a long recording."""

SCREEN = 1280, 720, 10, 1.35
CRF = 27  # Keeps the video under 1.6 MB.
ROWS = slice(88, 694)  # Leaves out the browser's signs of loading and the fading address of a hovered link.
LITERAL = {2, 5, 6, 8, 10, 11, 12, 14, 17, 19, 20, 23}
NOT_DONE = {9: "omitted (page only viewed)", 12: "wrong value (Severe)", 15: "wrong ticket (gate lamp)"}
NOT_DONE |= {16: "cancelled", 17: "wrong file (tools.txt)", 19: "wrong value (Wiki)", 22: "undone"}
NOT_DONE |= {20: "cancelled (left without applying)", 23: "omitted", 24: "unfinished (still signed in)"}
SETUP = """set -e
export USER=learner
fossil init --project-name "Garden Club" club.fossil
fossil user password learner demo-only -R club.fossil
mkdir work; cd work; fossil open ../club.fossil
printf 'March: onions\\nApril: carrots\\nMay: beans\\n' > planting.txt
printf 'Spade\\nRake\\nHose\\n' > tools.txt
fossil add .; fossil commit -m "Add the lists"
echo 'June: leeks' >> planting.txt; fossil commit -m "Extend the planting plan"
echo 'Welcome to the garden club.' | fossil wiki create "Garden Club" -M markdown
printf 'Weekdays: 09:00 to 17:00\\n\\nSaturdays: 10:00 to 16:00' |
    fossil wiki create "Opening hours" -M markdown
echo 'Stalls open at noon.' | fossil wiki create "Fair 2019" -M markdown
for title in "Hose is leaking" "Compost needs turning" "Gate lamp is out"; do
    fossil ticket add title "$title" status Open type Incident severity Minor
done
"""


def start(d):
    d.write("setup.sh", SETUP)
    d.spawn("sh setup.sh").wait()
    d.spawn("fossil server --nojail --localhost --port 8643 club.fossil")
    d.browse("http://127.0.0.1:8643/", "Garden Club")


def play(d):
    d.click(771, 171, "login form")
    d.click(230, 264, "user field focused", rest=0.6)
    d.type("learner", "user name typed")
    d.key("Tab", "password field focused", rest=0.6)
    d.type("demo-only", "password typed")
    d.click(137, 338, "signed in", done=[1])
    d.click(863, 171, "wiki menu", done=[2])
    d.click(52, 209, "page list")
    d.click(76, 305, "Opening hours page", done=[3], rest=2.5)
    d.click(53, 209, "Opening hours in the editor")
    d.click(214, 415, "16 selected", times=2)
    d.type("18", "18 typed")
    d.click(718, 314, "new hours published", done=[4])
    d.hover(700, 480, 7)
    d.click(863, 171, "wiki menu again")
    d.click(104, 209, "new page form")
    d.click(290, 382, "name field focused", rest=0.6)
    d.type("Seed swap", "page name typed")
    d.click(49, 422, "empty Seed swap in the editor", done=[5])
    d.click(600, 520, "editor focused", rest=0.6)
    d.type("Bring spare seeds in labelled envelopes.", "sentence typed", done=[6])
    d.click(263, 221, "page previewed", done=[7])
    d.hover(520, 520, 2)
    d.click(686, 314, "Seed swap saved", done=[8])
    d.click(863, 171, "wiki menu, third time")
    d.click(52, 209, "four pages listed")
    d.click(56, 268, "Fair 2019 page")
    d.hover(420, 400, 4)
    d.click(776, 171, "ticket menu")
    d.click(98, 294, "empty ticket form", done=[10])
    d.click(300, 318, "summary focused", rest=0.6)
    d.type("Shed door sticks", "summary typed", done=[11])
    d.click(166, 414, "severity list open")
    d.click(152, 461, "Severe chosen")
    d.click(300, 570, "description focused", rest=0.6)
    d.type("It jams after rain.", "description typed")
    d.click(156, 688, "ticket previewed")
    d.scroll(3, "ticket form's foot", at=(1100, 560))
    d.click(154, 621, "new ticket shown", done=[13])
    d.click(776, 171, "ticket menu again")
    d.click(98, 360, "all tickets listed", done=[14], rest=2.5)
    d.click(64, 421, "gate lamp ticket")
    d.click(211, 209, "gate lamp ticket's form")
    d.click(205, 251, "status list open")
    d.click(195, 416, "Closed chosen")
    d.scroll(2, "form's foot", at=(1150, 560))
    d.click(121, 624, "change previewed")
    d.scroll(3, "form's foot with Submit", at=(1150, 560))
    d.click(123, 622, "gate lamp ticket closed")
    d.click(776, 171, "ticket menu, third time")
    d.click(98, 360, "tickets listed, one closed")
    d.click(64, 387, "compost ticket")
    d.click(211, 209, "compost ticket's form")
    d.click(320, 620, "remark focused", rest=0.6)
    d.type("I can help on Sunday.", "remark typed")
    d.scroll(2, "remark form's foot", at=(1150, 560))
    d.click(123, 657, "compost ticket, no remark")
    d.hover(860, 470, 8)
    d.click(320, 171, "file list")
    d.click(262, 296, "tools.txt shown")
    d.click(226, 171, "timeline")
    d.click(482, 338, "latest check-in")
    d.scroll(3, "its difference shown", at=(1150, 560), done=[18], rest=3)
    d.key("alt+Left", "timeline again")
    d.click(404, 209, "event type list open")
    d.click(376, 378, "wiki events only")
    d.click(948, 171, "admin menu")
    d.click(128, 258, "configuration form")
    d.click(300, 256, "project name selected", times=3)
    d.type("Hillside Gardeners", "new project name typed")
    d.click(948, 171, "admin menu, name unchanged")
    d.click(157, 212, "user list")
    d.click(53, 209, "empty user form")
    d.click(220, 272, "login field focused", rest=0.6)
    d.type("plot12", "plot12 typed")
    d.click(185, 382, "Reader ticked")
    d.click(220, 563, "new password focused", rest=0.6)
    d.type("demo-plot", "new password typed")
    d.click(188, 588, "plot12 listed", done=[21])
    d.click(948, 171, "admin menu, third time")
    d.click(158, 580, "skin settings")
    d.click(200, 262, "skin list")
    d.click(80, 383, "Khaki skin", rest=2.5)
    d.click(170, 240, "standard skin again")
    d.click(1043, 171, "page with the Logout button")
    d.hover(640, 330, 2)
