import json

import xlsxwriter


def write(path, content):
    """Text, bytes, or a list of records as JSONL."""
    if isinstance(content, list):
        content = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in content)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def write_workbook(path, hidden=(), **sheets):
    with xlsxwriter.Workbook(path) as workbook:
        for name, rows in sheets.items():
            sheet = workbook.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)
            if name in hidden:
                sheet.hide()
    return path


def item(number, language="en", **fields):
    options = [f"{language} {number}{letter}" for letter in "abcd"]
    return {
        "id": f"q{number}",
        "question": f"{language} question {number}?",
        "choices": options,
        "answer": "ABCD"[number % 4],
    } | fields


def without_id(record):
    return {name: value for name, value in record.items() if name != "id"}
