import io

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq


def workbook(**sheets):
    """A sheet's row may be a mapping from a cell's address to its value."""
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            if isinstance(row, dict):
                for address, value in row.items():
                    sheet[address] = value
            else:
                sheet.append(row)
    book.save(saved := io.BytesIO())
    return saved.getvalue()


def parquet(columns):
    pq.write_table(pa.table(columns), saved := io.BytesIO())
    return saved.getvalue()
