import pytest

from emobench_assets.views import charts
from emobench_assets.views.report import page

_DRAWN = {}


@pytest.fixture(autouse=True)
def _each_chart_drawn_once(monkeypatch):
    """Most pages here share some charts, such as that of the published results, and drawing is slow."""

    def to_svg(plot):
        if repr(plot) not in _DRAWN:
            _DRAWN[repr(plot)] = charts.to_svg(plot)
        return _DRAWN[repr(plot)]

    monkeypatch.setattr(page, "to_svg", to_svg)
