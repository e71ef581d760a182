"""HomeBank, a GTK 3 household ledger, in French and on made-up accounts."""

from datetime import date

SCREEN = 1280, 720, 15, 0.65
LITERAL = {2, 3, 5, 8, 10}
NOT_DONE = {3: "wrong value (15,80)", 5: "wrong field (Info)", 7: "cancelled", 10: "omitted"}
PAYEES = ["Boulangerie", "Cinéma", "Employeur", "Pharmacie", "Propriétaire"]
ENTRIES = [(1450, 3, "Salaire"), (-520, 5, "Loyer"), (-12.4, 4, "Sirop"), (-9, 2, "Cinéma")]
ENTRIES += [(-9, 2, "Cinéma"), (-6.8, 4, "Pansements")]


def start(d):
    d.env["LANG"] = "fr_FR.UTF-8"
    xml = '<?xml version="1.0"?>\n<homebank v="1.4" d="050602">\n<properties title="Mon budget" curr="1"/>\n'
    xml += '<cur key="1" iso="EUR" name="Euro" symb="€" syprf="0" dchar="," gchar=" " frac="2" rate="0"/>\n'
    for key, name in enumerate(["Compte courant", "Livret"], 1):
        xml += f'<account key="{key}" pos="{key}" type="1" curr="1" name="{name}" initial="{key * 300}"/>\n'
    for key, name in enumerate(PAYEES, 1):
        xml += f'<pay key="{key}" name="{name}"/>\n'
    for days, (amount, payee, memo) in zip((12, 10, 8, 5, 5, 2), ENTRIES, strict=True):
        day = date.today().toordinal() - days  # The register opens on recent dates only.
        xml += f'<ope date="{day}" amount="{amount}" account="1" payee="{payee}" wording="{memo}"/>\n'
    d.write("budget.xhb", xml + "</homebank>\n")
    d.write(".config/homebank/preferences", "[General]\nVersion=50602\nShowSplash=false\n")
    d.launch("homebank budget.xhb", "budget")


def play(d):
    d.click(130, 152, "current account's register", times=2, done=[1], rest=1)
    d.click(66, 692, "empty transaction form", done=[2], rest=0.9)
    d.click(540, 237, "amount selected", times=3)
    d.type("15,80", "15,80 typed")
    d.click(832, 426, "payee list open")
    d.click(540, 168, "Boulangerie chosen", done=[4])
    d.click(620, 375, "Info field focused")
    d.type("Goûter", "Goûter in Info field")
    d.click(817, 650, "expense listed behind an empty form", done=[6])
    d.click(463, 650, "form closed")
    d.click(600, 248, "second cinema row selected")
    d.click(566, 692, "delete question")
    d.click(555, 436, "question dismissed")
    d.click(640, 180, "Loyer selected", done=[8])
    d.click(1160, 72, "search box focused")
    d.type("pharma", "only pharmacy rows", done=[9], rest=1.4)
