import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

# Tests run side by side, where BLAS threads only wait for each other.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

NO_MODELS = "the public models are not beside the checkout, in ../shared/models"


@pytest.fixture(scope="session")
def shared_models():
    """Public models from other projects, which are kept beside the checkout and not in it."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "models"
    if not folder.is_dir():
        pytest.skip(NO_MODELS)
    return folder


def pytest_addoption(parser):
    parser.addoption(
        "--fail-on-skip",
        action="store_true",
        help="fail a test or module that skips, unless it only lacks the public models",
    )


def skip_reason(report):
    return report.longrepr[2].removeprefix("Skipped: ")


def fail_if_skipped(report, config):
    is_skip = report.skipped and not hasattr(report, "wasxfail")
    if is_skip and config.getoption("--fail-on-skip") and skip_reason(report) != NO_MODELS:
        report.outcome, report.longrepr = "failed", f"must not skip: {skip_reason(report)}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    return fail_if_skipped((yield), item.config)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    return fail_if_skipped((yield), collector.config)


def pytest_terminal_summary(terminalreporter):
    reasons = [skip_reason(each) for each in terminalreporter.stats.get("skipped", [])]
    if count := reasons.count(NO_MODELS):
        terminalreporter.write_line(f"{count} tests were left out: {NO_MODELS}", yellow=True)
