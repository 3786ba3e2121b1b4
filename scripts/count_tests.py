"""Counts the single test cases of the last `meson test`, which itself counts only whole programs.

Usage: count_tests.py BUILD_DIR
"""

import json
import sys
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree


def count_cases(report: Path) -> Counter[str]:
    cases: Counter[str] = Counter()
    if report.exists():
        for case in ElementTree.parse(report).iter("testcase"):
            tags = {child.tag for child in case}
            skipped = "skipped" in tags or case.get("status") == "notrun"
            failed = bool(tags & {"failure", "error"})
            cases["failed" if failed else "skipped" if skipped else "passed"] += 1
    return cases


def main(build: Path) -> int:
    total: Counter[str] = Counter()
    (log,) = build.glob("meson-logs/testlog*.json")  # A wrapper adds its name.
    for line in log.read_text().splitlines():
        suite = json.loads(line)
        # Both GoogleTest and pytest write a JUnit report that has the suite's name.
        cases = count_cases(build / f"{suite['name'].split()[-1].split(':')[-1]}.xml")
        if not cases:
            print(f"{suite['name']} reported no test")
        if suite["result"] != "OK" or not cases:
            cases["failed"] = max(cases["failed"], 1)
        total += cases
    if total["skipped"]:
        print(f"{total['skipped']} skipped; see SPMAP_LONG_TESTS, SPMAP_CORPUS and SPMAP_INPUTS")
    print(f"{total['passed']} passed, {total['failed']} failed")
    return 1 if total["failed"] or not total["passed"] else 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
