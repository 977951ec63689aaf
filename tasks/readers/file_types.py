"""The file types that the readers accept."""

EXCEL_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")
TEXT_SUFFIXES = (".csv", ".tsv", ".txt", ".dat")
TABLE_SUFFIXES = (*TEXT_SUFFIXES, ".json", ".parquet", *EXCEL_SUFFIXES)
SUFFIXES = (".zip", ".xml", *TABLE_SUFFIXES)
SUPPORTED_FILE_TYPES = "zip, XML, CSV, text, JSON, Excel or Parquet"


def get_suffix(name: str) -> str:
    return name[name.rfind(".") :].lower()


def is_hidden(base_name: str) -> bool:
    """Return whether the file is a metadata, lock or partial file of macOS, Excel or a download."""
    return base_name.startswith((".", "~$"))
