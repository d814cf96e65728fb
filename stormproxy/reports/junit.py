"""JUnit XML, for a CI system's own list of tests."""

import re
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from stormproxy.core.text import excerpt
from stormproxy.reports.summary import place_of
from stormproxy.results.format import Results

_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def junit(results: Results) -> bytes:
    """A gap is an error, so that a run that proved nothing is not shown green."""
    root = Element("testsuites")
    suite = SubElement(
        root, "testsuite", name="stormproxy", time=f"{results.seconds:.3f}", timestamp=results.time[:19]
    )
    findings = {name: finding for finding in results.findings for name in finding.trials}
    for trial in results.trials:
        case = SubElement(
            suite,
            "testcase",
            classname=f"stormproxy.{trial.kind}",
            name=excerpt(trial.id),
            time=f"{trial.seconds:.3f}",
        )
        lines = [f"Prompt: {excerpt(trial.prompt, 500)}", *trial.evidence, f"Session: {trial.session}"]
        if finding := findings.get(trial.id):
            lines += [f"Where: {place}"] if (place := place_of(finding)) else []
            lines += [f"Fix: {finding.advice}", f"Reproduce: {finding.command}"]
            failure = SubElement(
                case, "failure", type=trial.outcome, message=excerpt(f"{trial.outcome}: {trial.cause}")
            )
            failure.text = _NOT_XML.sub("\ufffd", "\n".join(lines))
        elif not trial.is_conclusive:
            SubElement(case, "skipped", message=excerpt(f"{trial.outcome}: {trial.cause}", 400))
    for number, gap in enumerate(results.gaps, 1):
        case = SubElement(suite, "testcase", classname="stormproxy.coverage", name=f"gap {number}")
        SubElement(case, "error", type="inconclusive", message=excerpt(gap, 800))
    for name, tag in (("tests", "."), ("failures", "failure"), ("errors", "error"), ("skipped", "skipped")):
        suite.set(name, str(len(suite.findall(f"testcase/{tag}"))))
    indent(root)
    return _NOT_XML.sub("\ufffd", tostring(root, "unicode", xml_declaration=True)).encode() + b"\n"
