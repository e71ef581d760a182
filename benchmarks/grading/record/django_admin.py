"""Django's own admin site in Chromium, on made-up accounts. This is the long recording."""

SCREEN = 1280, 720, 10, 1.35
ROWS = slice(40, 694)  # Leaves out the tab's spinner and the fading address of a hovered link.
LITERAL = {2, 6, 7, 9, 10, 12, 13, 15, 17, 20, 22, 23}
NOT_DONE = {5: "undone (deleted near the end)", 9: "wrong value (robin@example.com)", 13: "omitted"}
NOT_DONE |= {11: "wrong group (Readers)", 14: "wrong account (student14)", 16: "cancelled"}
NOT_DONE |= {21: "cancelled (left without saving)", 22: "omitted", 23: "omitted"}
SETTINGS = """
INSTALLED_APPS += ["django.contrib." + app for app in ("sites", "flatpages", "redirects")]
SITE_ID = 1
"""
DATA = """
from django.contrib.auth.models import Group, User
from django.contrib.flatpages.models import FlatPage
User.objects.create_superuser("teacher", password="demo-only")
User.objects.bulk_create([User(username=f"student{n:02}", is_staff=n in (8, 33)) for n in range(1, 46)])
Group.objects.create(name="Readers")
FlatPage.objects.create(url="/about/", title="About", content="Evening classes for adults.").sites.add(1)
"""


def start(d):
    d.write("data.py", DATA)
    d.write("extra.py", SETTINGS)
    setup = "django-admin startproject school . && cat extra.py >> school/settings.py"
    d.spawn(f"{setup} && python3 manage.py migrate && python3 manage.py shell < data.py").wait()
    d.spawn("python3 manage.py runserver --noreload 127.0.0.1:8642")
    d.browse("http://127.0.0.1:8642/admin/", "Log in")


def play(d):
    d.type("teacher", "user name typed")
    d.key("Tab", "password field focused", rest=0.6)
    d.type("demo-only", "password typed")
    d.click(640, 435, "signed in", done=[1], rest=2.5)
    d.click(68, 244, "group list", done=[2])
    d.click(1184, 200, "empty group form")
    d.type("Editors", "Editors typed")
    d.click(540, 380, "permission filter focused")
    d.type("flat", "permissions filtered")
    d.click(500, 427, "change permission selected")
    d.click(744, 466, "change permission chosen")
    d.scroll(2, "group form's foot", at=(1230, 480))
    d.click(1178, 629, "Editors added", done=[3, 4])
    d.click(1184, 250, "empty group form again")
    d.type("Reviewers", "Reviewers typed")
    d.key("Return", "Reviewers added")
    d.hover(760, 600, 10)
    d.click(56, 250, "user list", done=[6])
    d.type("student27", "student27 typed", done=[7])
    d.key("Return", "one user found")
    d.click(410, 387, "student27's form")
    d.click(650, 478, "first name focused")
    d.type("Robin", "Robin typed")
    d.click(650, 580, "email focused")
    d.type("robin@example.com", "address typed")
    d.scroll(4, "permissions section", at=(1230, 480))
    d.click(355, 266, "Staff status ticked", done=[10])
    d.click(390, 505, "Readers selected")
    d.click(744, 544, "Readers chosen")
    d.scroll(8, "user form's foot", at=(1230, 480))
    d.click(1050, 629, "student27 saved", done=[8, 12])
    d.hover(1188, 278, 2)
    d.hover(950, 480, 15)
    d.click(56, 250, "user list again")
    d.scroll(3, "list scrolled", at=(700, 520))
    d.click(410, 469, "student14's form")
    d.click(355, 688, "Active cleared")
    d.scroll(12, "user form's foot", at=(1230, 480))
    d.click(1178, 629, "student14 saved")
    d.click(1011, 381, "staff users only", done=[15])
    d.click(410, 387, "student08's form")
    d.scroll(12, "user form's foot", at=(1230, 480))
    d.click(388, 629, "asked to delete student08")
    d.hover(390, 415, 2.5)
    d.click(520, 415, "back on student08's form")
    d.click(54, 445, "site list", done=[17])
    d.click(420, 387, "site form")
    d.click(700, 336, "display name selected", times=3)
    d.type("Evening School", "Evening School typed")
    d.click(1194, 424, "site saved", done=[18])
    d.hover(820, 590, 12)
    d.click(70, 343, "flat page list", done=[20])
    d.click(402, 387, "About page's form")
    d.click(700, 351, "title selected", times=3)
    d.type("Who we are", "new title typed")
    d.scroll(3, "page form's foot", at=(1230, 480))
    d.click(475, 552, "advanced options shown", rest=2.5)
    d.click(70, 259, "flat page list, title unchanged")
    d.click(274, 436, "empty redirect form")
    d.click(526, 258, "site chosen")
    d.click(650, 309, "source focused")
    d.type("/timetable/", "source typed")
    d.key("Tab", "target focused", rest=0.6)
    d.type("/courses/", "target typed")
    d.click(1194, 478, "redirect added", done=[19])
    d.click(60, 217, "three groups listed")
    d.click(410, 455, "Reviewers' form")
    d.scroll(2, "group form's foot", at=(1230, 480))
    d.click(388, 629, "asked to delete Reviewers")
    d.click(390, 415, "Reviewers deleted")
    d.hover(1125, 111, 2)
    d.click(1216, 111, "signed out", done=[24], rest=2.5)
