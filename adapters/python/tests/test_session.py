import copy
import json
import random

import pytest
from edge_session import Edge, MemoryEdge, NotFromEdge, Session, Unstorable
from edge_session.state import State, apply_edit


@pytest.mark.parametrize("options", [{}, {"secret": None}, {"secret": "\n"}, {"insecure_trust_any_caller": "false"}])
def test_the_set_up_needs_proof(options):
    with pytest.raises(ValueError, match="secret or audience"):
        Edge("http://127.0.0.1:3000", **options)


@pytest.mark.parametrize("value", [float("nan"), {1}, object()])
def test_a_value_with_no_json_form_is_refused(value):
    session = Session(MemoryEdge().load(None))
    session["a"] = [value]
    with pytest.raises(Unstorable, match="'a'"):
        session.flush()


def test_a_value_that_is_not_fetched_yet_is_in_every_copy():
    for make_copy in [dict, copy.deepcopy, Session.copy, lambda s: {**s}, lambda s: json.loads(json.dumps(s))]:
        session = Session(State({"omitted": ["a"], "link": "secret"}, lambda link: {"data": {"a": 1}}))
        assert "secret" not in f"{session} {session.context}"
        assert make_copy(session) == {"a": 1}


def test_a_damaged_header_is_read_or_refused():
    chance = random.Random(1)
    edge = Edge("http://127.0.0.1:3000", insecure_trust_any_caller=True)
    for _ in range(3000):
        text = list(chance.choice(['{"user":"a","data":{"k":[1]},"omitted":["o"]}', "e30.eyJkYXRhIjp7ImsiOjF9fQ.AA"]))
        text[chance.randrange(len(text))] = chance.choice(['"', "{", "[", ".", "", "\xff", "\\", "=", "0"])
        try:
            assert isinstance(edge.open({"edge-session": "".join(text)}.get, "/").data, dict)
        except NotFromEdge:
            pass


def commit(stored, omitted, header):
    """The contract's rules for attributes."""
    for update in json.loads(f"[{header}]"):
        if update.get("logout"):
            stored.clear()
            omitted.clear()
        for name in update.get("remove", ()):
            stored.pop(name, None)
            omitted.discard(name)
        assert not omitted & update.get("set", {}).keys()
        stored.update(update.get("set", {}))
        for name, items in update.get("append", {}).items():
            stored[name] = apply_edit("append", stored.get(name), items)


@pytest.mark.parametrize("seed", range(100))
def test_it_behaves_as_a_dict_whatever_the_edge_omits(seed):
    chance = random.Random(seed)
    stored, model = {}, {}
    for _ in range(100):
        omitted = {name for name in sorted(stored) if chance.random() < 0.4}
        listed = [name for name in sorted(omitted) if chance.random() < 0.7]
        context = {"data": {name: copy.deepcopy(stored[name]) for name in stored if name not in omitted}}
        if omitted:
            context |= {"omitted": listed, "truncated": len(listed) < len(omitted), "link": "link"}
        session = Session(State(context, lambda link: {"data": copy.deepcopy(stored)}))
        for _ in range(chance.randrange(6)):
            name, item, step = chance.choice("abc"), chance.randrange(3), chance.randrange(20) // 2
            if step == 0:
                session[name], model[name] = [item], [item]
            elif step == 1:
                session[name] = model[name] = None
            elif step == 2 and name in model:
                del session[name], model[name]
            elif step in (3, 4):
                session.append(name, item)
                model[name] = [*(model.get(name) or ()), item]
            elif step == 5 and model.get(name):
                session[name].append(item)
                model[name].append(item)
            elif step == 6:
                assert session.get(name, "absent") == model.get(name, "absent")
            elif step == 7:
                assert dict(session) == model
            elif step == 8:
                session.flush()
            elif step == 9 and item == 0:
                session.clear()
                model.clear()
        session.flush()
        commit(stored, omitted, session.state.header())
        assert dict(Session(State({"data": copy.deepcopy(stored)}, None))) == model
