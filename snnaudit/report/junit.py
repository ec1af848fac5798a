"""junit.xml: a suite for each data set, and a test case for each check."""

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from snnaudit.schema.result import Check, Result
from snnaudit.text import printable, words


def render_junit(result: Result) -> str:
    root = Element("testsuites", name="snnaudit", time=f"{result.provenance.seconds:.3f}")
    blocking = ("fail",) if result.policy.inconclusive == "allow" else ("fail", "inconclusive")
    suites: dict[str, Element] = {}
    for check in result.checks:
        if check.run.dataset not in suites:
            suites[check.run.dataset] = _suite(root, check.run.dataset, result)
        _case(suites[check.run.dataset], check, blocking=blocking)
    warnings = "\n".join(warning.text for warning in result.findings.warnings)
    for suite in suites.values():
        SubElement(suite, "system-out").text = warnings
    for element in (root, *suites.values()):
        element.set("tests", str(len(element.findall(".//testcase"))))
        element.set("failures", str(len(element.findall(".//failure"))))
        element.set("errors", "0")
    for suite in suites.values():
        suite.set("skipped", str(len(suite.findall(".//skipped"))))
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{printable(tostring(root, "unicode"))}\n'


def _suite(root: Element, dataset: str, result: Result) -> Element:
    suite = SubElement(root, "testsuite", name=dataset)
    properties = SubElement(suite, "properties")
    SubElement(properties, "property", name="verdict", value=result.verdict)
    SubElement(properties, "property", name="model", value=result.model.name)
    SubElement(properties, "property", name="policy", value=result.policy.name)
    return suite


def _case(suite: Element, check: Check, *, blocking: tuple[str, ...]) -> None:
    run = check.run
    case = SubElement(
        suite, "testcase", classname=f"{run.dataset}.{run.condition}.{run.hardware}", name=check.id
    )
    message = f"{words(check.outcome)}: {check.title}. {check.detail}"
    if check.outcome == "pass":
        SubElement(case, "system-out").text = message
    elif check.outcome in blocking:
        SubElement(case, "failure", type=check.outcome, message=message).text = message
    else:
        SubElement(case, "skipped", message=message)
