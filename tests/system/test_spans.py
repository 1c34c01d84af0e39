"""`profctl spans` recovers the steps of a program's requests from its wall-clock samples."""

import json
import statistics

import pytest

from harness import LIBPROFD, ROOT, Sandbox, profctl, run, workload
from harness.recordings import samples, write_recording

INTERVAL_NS = 20_000_000
READERS = ROOT / "tests/readers"

# Through the code that OpenTelemetry generates from its schema, which drops unknown fields.
OTLP_ROUND_TRIP = """
const root = require("@opentelemetry/otlp-transformer/build/src/generated/root");
const type = root.opentelemetry.proto.collector.trace.v1.ExportTraceServiceRequest;
const recode = (from, to) => (key, value) =>
    /Id$/.test(key) ? Buffer.from(value, from).toString(to) : value;
const input = JSON.parse(require("fs").readFileSync(0, "utf8"), recode("hex", "base64"));
const decoded = type.decode(type.encode(type.fromObject(input)).finish());
const output = type.toObject(decoded, { longs: String, bytes: String });
console.log(JSON.stringify(output, recode("base64", "hex")));
"""


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    """The recording, and the true (begin, end) of each (request, function)."""
    path = tmp_path_factory.mktemp("spans") / "requests.profd"
    with Sandbox():
        program = workload("requests", f"-L{LIBPROFD.parent}", "-lprofd")
        arguments = ["-e", "wall", "-i", INTERVAL_NS, "--agent", "-o", path, "--", program]
        lines = map(str.split, profctl("record", *arguments).stdout.splitlines())
    return path, {(int(n), name): (int(begin), int(end)) for n, name, begin, end in lines}


def spans_of(*args):
    resources = json.loads(profctl("spans", *args).stdout)["resourceSpans"]
    return [span for r in resources for scope in r["scopeSpans"] for span in scope["spans"]]


def names(spans):
    return {span["name"] for span in spans}


def attribute(span, key):
    (value,) = (list(a["value"].values())[0] for a in span["attributes"] if a["key"] == key)
    return value


def test_spans_start_and_end_within_an_interval_of_the_truth(recorded):
    path, truth = recorded
    found = {(int(span["traceId"][-2:], 16), span["name"]): span for span in spans_of(path)}

    errors = [
        abs(int(found[step][field]) - true_ns)
        for step, times in truth.items()
        for field, true_ns in zip(("startTimeUnixNano", "endTimeUnixNano"), times)
    ]
    print("largest error in intervals:", max(errors) / INTERVAL_NS)
    # On a crowded machine, a run of short waits for a CPU can go unsampled.
    assert len(errors) == 18
    assert statistics.median(errors) <= INTERVAL_NS and max(errors) <= 6 * INTERVAL_NS


def test_spans_hang_from_the_active_span_with_pass_through_frames_folded(recorded):
    trace_id = "aa" + "00" * 14 + "02"
    spans = spans_of(recorded[0], "--trace-id", trace_id)
    by_name = {span["name"]: span for span in spans}

    assert {span["traceId"] for span in spans} == {trace_id}
    assert by_name["handle_request"]["parentSpanId"] == "bb00000000000002"
    for step in ("query_database", "render_page", "wait_for_lock"):
        assert by_name[step]["parentSpanId"] == by_name["handle_request"]["spanId"]
    assert not names(spans) & {"main", "pass_through", "clock_nanosleep"}
    assert attribute(by_name["query_database"], "code.stacktrace").endswith("\npass_through")
    assert int(attribute(by_name["query_database"], "profd.waiting_ns")) > 150_000_000


def test_options_choose_the_functions(recorded):
    path = recorded[0]
    assert names(spans_of(path, "--include", "render_*")) == {"render_page"}
    assert "pass_through" in names(spans_of(path, "--exclude", "query_*"))
    assert "hold_lock" in names(spans_of(path, "--untraced")) - names(spans_of(path))
    assert spans_of(path, "--min-duration", "1h") == []


def test_the_output_fits_otlps_own_schema(recorded):
    if not (READERS / "node_modules").exists():
        pytest.skip("OTLP's schema comes from npm, which `make test` did not find")

    def round_trip(text):
        return json.loads(run("node", "-e", OTLP_ROUND_TRIP, input=text, cwd=READERS).stdout)

    text = profctl("spans", recorded[0], "--untraced").stdout
    assert "parentSpanId" in text and round_trip(text) == json.loads(text)

    misspelt = text.replace("endTimeUnixNano", "endTime")
    assert round_trip(misspelt) != json.loads(misspelt)


def test_the_output_never_replaces_the_recording(recorded):
    path = recorded[0]
    before = path.read_bytes()
    result = profctl("spans", path, "-o", path, check=False)
    assert result.returncode == 2 and "also an input" in result.stderr
    assert path.read_bytes() == before


def test_a_cpu_recording_is_refused_with_advice():
    result = profctl("spans", write_recording("cpu.profd", [samples(0, 9, "main")]), check=False)
    assert (result.returncode, result.stdout) == (1, "")
    assert "-e wall" in result.stderr
