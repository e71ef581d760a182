import io

import openpyxl


def workbook(**sheets):
    """The bytes of an .xlsx file with these rows on these sheets. One whose name starts with _ is hidden."""
    book, file = openpyxl.Workbook(), io.BytesIO()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        sheet.sheet_state = "hidden" if name.startswith("_") else "visible"
        for row in rows:
            sheet.append(row)
    book.save(file)
    return file.getvalue()
