from types import SimpleNamespace

import numpy as np

from rowleak.store.redaction import redact
from tests.core.audits import memorised, people, sort_errors


def test_a_groups_name_leaves_every_summary_whichever_assessment_decided():
    table = people(4000).assign(ward=np.resize(["oncology", *"ABCDEFGHI"], 4000))
    result = sort_errors(
        memorised(table, table.member & (table.ward == "oncology")), group_columns=["ward"]
    ).result.model_dump(mode="json")
    assert "rows where ward is oncology" in result["verdict"]["finding"]
    # As when a disclosure sets a higher risk, and the verdict has no group of its own.
    result["verdict"]["group"] = None
    stored = SimpleNamespace(result=result)
    redact(SimpleNamespace(error=None, stored_result=stored, request={"group_columns": ["ward"]}))
    assert "oncology" not in str(stored.result)
    assert "rows where ward is group " in stored.result["verdict"]["summary"]
