"""Writes a scenario's table and, in a workbook, its totals."""

from pathlib import Path

from pulse990.schemas.columns import DOLLARS, SCENARIO, TEXT
from pulse990.tasks.export.files import require_table_suffix, write_table
from pulse990.tasks.score.scenario_summary import BREAKDOWN_HEADINGS, Scenario
from pulse990.tasks.storage.outputs import write_atomically
from pulse990.tasks.storage.partitions import convert_to_arrow


def write_scenario(scenario: Scenario, output_path: Path) -> None:
    table = convert_to_arrow(scenario.table)
    if require_table_suffix(output_path) != ".xlsx":
        write_table(table, "scenario", output_path)
        return
    from pulse990.tasks.export import workbook
    from pulse990.tasks.export.summary_sheet import SummarySheet

    number_formats = {
        heading: DOLLARS if name == "revenue_lost" else "#,##0"
        for name, heading in BREAKDOWN_HEADINGS.items()
    }
    with write_atomically(output_path) as path, workbook.create_workbook(path) as book:
        workbook.add_table_sheet(book, "Scenario", table, SCENARIO)
        sheet = SummarySheet(book, scenario.heading, [32, *[15] * len(BREAKDOWN_HEADINGS)])
        for sentence in (*scenario.describe_totals(), *scenario.list_cautions()):
            sheet.add_paragraph(sentence)
        for name, groups in scenario.breakdowns.items():
            sheet.add_heading(f"By {name}")
            rows = ([group[key] for key in ("group", *BREAKDOWN_HEADINGS)] for group in groups)
            sheet.add_table({name.capitalize(): TEXT} | number_formats, rows)
        workbook.add_definitions_sheet(book, {name: SCENARIO[name] for name in table.column_names})
