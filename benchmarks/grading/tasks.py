"""What the script does in each app: a rubric, and the right, wrong and undoing actions for each step."""

import random
from dataclasses import dataclass

TUNING_APPS = ("spreadsheet", "settings")
REPORTED_APPS = ("form", "files")
TAKES = 3

TOAST_ENDS = ("script", "dismissToast()")


def click(selector):
    return ("click", selector)


def write(text):
    return ("type", text)


def press(key):
    return ("press", key)


def pick(item):
    return click(f'.menu >> text="{item}"')


@dataclass
class Step:
    description: str
    right: list
    wrong: list | None = None
    undo: list | None = None
    needed: bool = False  # later steps cannot be done without it
    movable: bool = False  # it can change places with a movable neighbour


def spreadsheet(rng):
    look, other_look = rng.sample(["D7", "E4", "F9", "G3"], 2)
    first, second = rng.sample(["B2", "B3", "B4", "B5"], 2)
    amount, wrong_amount, count = rng.sample(["1250", "1520", "875", "340", "96", "7"], 3)
    label, wrong_label = rng.sample(["Total", "Subtotal", "Balance", "Average"], 2)
    style, wrong_style = rng.sample(["Bold", "Italic", "Underline"], 2)
    sheet, wrong_sheet = rng.sample(["Budget", "Supplies", "Orders", "Stock"], 2)
    tool, wrong_tool = rng.sample(["Protect range", "Remove duplicates", "Trim whitespace"], 2)

    def enter(cell, text):
        return [click(f"#{cell}"), write(text)]

    def rename(name):
        return [click("#tab"), write(name), click("#ok")]

    def data(item):
        return [click("#data"), pick(item), TOAST_ENDS]

    def restyle(item):
        return [click("#A1"), click("#format"), pick(item)]

    return [
        Step(f"Click cell {look}", [click(f"#{look}")], [click(f"#{other_look}")]),
        Step(
            f"Type {amount} into cell {first}", enter(first, amount), enter(first, wrong_amount), needed=True
        ),
        Step("Press Enter", [press("Enter")]),
        Step(
            f'Write "{label}" in A7',
            enter("A7", label),
            enter("A7", wrong_label),
            [press("Escape")],
            movable=True,
        ),
        Step(
            f"Put {count} in {second}",
            enter(second, count),
            enter("E12", count),
            [press("Escape")],
            movable=True,
        ),
        Step(f"Make the first heading {style.lower()}", restyle(style), restyle(wrong_style)),
        Step(f"Run {tool} from the Data menu", data(tool), data(wrong_tool)),
        Step(f"Rename the sheet to {sheet}", rename(sheet), rename(wrong_sheet), movable=True),
        Step("Add a second sheet", [click("#add")], movable=True),
    ]


def settings(rng):
    name, wrong_name = rng.sample(["Office PC", "Studio 4", "Kitchen tablet", "Lab 12"], 2)
    language, wrong_language = rng.sample(["French", "German", "Spanish"], 2)
    general, wrong_general = rng.sample(["Automatic updates", "Start at login", "Battery saver"], 2)
    alert, wrong_alert = rng.sample(["Email alerts", "Weekly summary"], 2)
    private, wrong_private = rng.sample(["Location access", "Usage statistics"], 2)
    days, wrong_days = rng.sample(["30 days", "90 days"], 2)

    def use(title):
        return [click(f'[title="{title}"]')]

    def choose(title, item):
        return [*use(title), pick(item)]

    def named(text):
        return [*use("Device name"), write(text)]

    return [
        Step(f'Name the device "{name}"', named(name), named(wrong_name), [("erase", name)], movable=True),
        Step(
            f"Change the language to {language}",
            choose("Language", language),
            choose("Language", wrong_language),
            movable=True,
        ),
        Step(f"Turn on {general}", use(general), use(wrong_general), use(general), movable=True),
        Step("Go to the Notifications page", [click("#Notifications")], needed=True),
        Step(f"Enable {alert.lower()}", use(alert), use(wrong_alert), use(alert), movable=True),
        Step("Switch the sounds off", use("Play sounds"), None, use("Play sounds"), movable=True),
        Step("Open Privacy", [click("#Privacy")], needed=True),
        Step(f"Disable {private}", use(private), use(wrong_private), use(private), movable=True),
        Step(
            f"Keep history for {days}",
            choose("Keep history", days),
            choose("Keep history", wrong_days),
            movable=True,
        ),
        Step("Save the changes", [click("#save"), TOAST_ENDS]),
        Step("Look at the Accessibility settings", [click("#Accessibility")], [click("#General")]),
    ]


def form(rng):
    name, wrong_name = rng.sample(["Test Person", "Sample User", "Demo Guest", "Trial Visitor"], 2)
    company, wrong_company = rng.sample(["Example Ltd", "Acme Tools", "Widget Works"], 2)
    postcode, wrong_postcode = rng.sample(["90210", "10115", "75008", "90120"], 2)
    country, wrong_country = rng.sample(["Brazil", "Canada", "Japan", "Kenya", "Norway"], 2)
    ticket, wrong_ticket = rng.sample(["Standard", "Student", "Speaker"], 2)
    extra, second_extra, wrong_extra = rng.sample(
        ["Parking space", "Vegetarian lunch", "Printed programme"], 3
    )

    def fill(field, text):
        return [click(f"#{field}"), write(text)]

    def tick(label):
        return [click(f"#{label.split()[0]}")]

    return [
        Step(
            f'Enter "{name}" as the full name',
            fill("name", name),
            fill("name", wrong_name),
            [("erase", name)],
            movable=True,
        ),
        Step(
            f"Fill in the company, {company}",
            fill("company", company),
            fill("company", wrong_company),
            [("erase", company)],
            movable=True,
        ),
        Step(
            f"Give {postcode} as the postcode",
            fill("postcode", postcode),
            fill("postcode", wrong_postcode),
            [("erase", postcode)],
            movable=True,
        ),
        Step(
            f"Select {country} in the Country list",
            [click("#country"), pick(country)],
            [click("#country"), pick(wrong_country)],
            movable=True,
        ),
        Step(f"Choose the {ticket} ticket", tick(ticket), tick(wrong_ticket), movable=True),
        Step(f"Tick {extra}", tick(extra), tick(wrong_extra), tick(extra), movable=True),
        Step(f"Ask for a {second_extra.lower()}", tick(second_extra), None, tick(second_extra), movable=True),
        Step("Accept the terms", tick("terms"), None, tick("terms"), movable=True),
        Step("Save a draft", [click("#draft"), TOAST_ENDS]),
        Step("Submit the form", [click("#submit"), click("#ok")], [click("#submit"), click("#cancel")]),
    ]


def files(rng):
    everything = [
        "agenda.docx",
        "budget.xlsx",
        "contract.pdf",
        "draft.txt",
        "invoice.pdf",
        "minutes.docx",
        "notes.txt",
        "roadmap.pptx",
        "survey.csv",
    ]
    chosen, starred, renamed, deleted, fetched, *others = rng.sample(everything, 9)
    new_name, wrong_name = rng.sample(["final.txt", "summary.doc", "plan.md"], 2)
    folder, wrong_folder = rng.sample(["Receipts", "Clients", "Taxes"], 2)
    order, wrong_order = rng.sample(["size", "date"], 2)
    place, wrong_place = rng.sample(["Pictures", "Music", "Archive"], 2)
    word, wrong_word = rng.sample(["holiday", "report", "scan"], 2)

    def select(name):
        return click(f'[title="{name}"] .name')

    def star(name):
        return [click(f'[title="{name}"] .star')]

    def rename(name):
        return [select(renamed), click("#rename"), write(name), click("#ok")]

    def create(name):
        return [click("#new"), write(name), click("#ok")]

    def download(name):
        return [select(name), click("#download"), TOAST_ENDS]

    asked_to_delete = [select(deleted), click("#delete")]
    return [
        Step(f"Select {chosen}", [select(chosen)], [select(others[0])], movable=True),
        Step(f"Mark {starred} with a star", star(starred), star(others[1]), star(starred), movable=True),
        Step(f"Rename {renamed} to {new_name}", rename(new_name), rename(wrong_name), movable=True),
        Step(
            f"Delete {deleted}",
            [*asked_to_delete, click("#ok")],
            [*asked_to_delete, click("#cancel")],
            movable=True,
        ),
        Step(f'Create a folder called "{folder}"', create(folder), create(wrong_folder), movable=True),
        Step(f"Download {fetched}", download(fetched), download(others[2]), movable=True),
        Step(
            f"Sort the list by {order}",
            [click("#sort"), pick(f"By {order}")],
            [click("#sort"), pick(f"By {wrong_order}")],
        ),
        Step(f"Open the {place} folder", [click(f"#{place}")], [click(f"#{wrong_place}")]),
        Step(f'Search for "{word}"', [click("#search"), write(word)], [click("#search"), write(wrong_word)]),
    ]


APPS = {"spreadsheet": spreadsheet, "settings": settings, "form": form, "files": files}


def plan_take(app, take):
    """The rubric, how each step is to go, and the order in which the steps are done.

    In every take one step is left out, two are done wrong, one is undone, and two change places if any can.
    """
    rng = random.Random(f"{app}-{take}")
    steps = APPS[app](rng)
    outcomes = ["right"] * len(steps)
    for outcome, possible in [
        ("undone", lambda step: step.undo),
        ("omitted", lambda step: not step.needed),
        ("wrong", lambda step: step.wrong),
        ("wrong", lambda step: step.wrong),
    ]:
        outcomes[
            rng.choice([n for n, step in enumerate(steps) if outcomes[n] == "right" and possible(step)])
        ] = outcome
    order = list(range(len(steps)))
    free = [step.movable and outcome == "right" for step, outcome in zip(steps, outcomes, strict=True)]
    if pairs := [n for n in order[:-1] if free[n] and free[n + 1]]:
        n = rng.choice(pairs)
        order[n], order[n + 1] = n + 1, n
    return steps, outcomes, order
