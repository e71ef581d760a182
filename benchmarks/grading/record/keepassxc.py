"""KeePassXC, a Qt 5 password manager, on made-up entries."""

SCREEN = 1280, 720, 10, 0.7
LITERAL = {1, 2, 3, 4, 9}
NOT_DONE = {4: "wrong field (URL)", 5: "undone", 7: "cancelled", 9: "omitted"}
GROUPS = {"Home": ["Bank", "Library"], "Travel": ["Airline", "Hostel", "Railcard"]}
FIELD = "<String><Key>{}</Key><Value>{}</Value></String>"


def start(d):
    xml = ""
    for group, titles in GROUPS.items():
        xml += f"<Group><Name>{group}</Name>"
        for title in titles:
            fields = {"Title": title, "UserName": "learner", "Password": f"demo-{title.lower()}-7"}
            xml += "<Entry>" + "".join(FIELD.format(*field) for field in fields.items()) + "</Entry>"
        xml += "</Group>"
    d.write("a.xml", f"<KeePassFile><Root><Group><Name>Practice</Name>{xml}</Group></Root></KeePassFile>")
    settings = "[General]\nUpdateCheckMessageShown=true\n[Security]\nNoConfirmMoveEntryToRecycleBin=false\n"
    d.write(".config/keepassxc/keepassxc.ini", settings)
    d.spawn("printf 'demo\\ndemo\\n' | keepassxc-cli import -p -t 100 a.xml practice.kdbx").wait()
    d.launch("echo demo | keepassxc --pw-stdin practice.kdbx", "KeePassXC")


def play(d):
    d.click(93, 188, "Travel group shown", done=[1])
    d.click(175, 74, "empty entry form", done=[2])
    d.type("Ferry", "title typed", done=[3])
    d.click(600, 280, "URL field focused")
    d.type("deck42", "deck42 in URL field")
    d.click(135, 358, "Expires ticked")
    d.hover(520, 420, 0.5)
    d.click(135, 358, "Expires cleared")
    d.click(1110, 671, "Ferry listed", done=[6], rest=1.3)
    d.click(520, 218, "Hostel selected")
    d.click(258, 74, "recycle question", rest=1)
    d.key("Escape", "question dismissed")
    d.click(520, 248, "Railcard selected")
    d.click(498, 558, "password revealed", done=[8])
    d.hover(760, 76, 0.4)
    d.click(500, 74, "password generator", done=[10], rest=1.2)
