"""One line's errors take bounded time and memory, however many there are."""

from engine.loading import INTEGER, array, column, ids, read, record


def test_a_bad_leaf_under_a_recursive_union_costs_only_its_line():
    branches = [record(["op"], op={"const": op}, arg={"$ref": "#/$defs/node"}) for op in "abc"]
    schema = record(id=INTEGER, tree={"$ref": "#/$defs/node"}) | {"$defs": {"node": {"anyOf": branches}}}
    tree = {"op": "unknown"}
    for _ in range(40):
        tree = {"op": "a", "arg": tree}
    result = read([{"id": 1, "tree": tree}, {"id": 2, "tree": {"op": "b"}}, {"id": "3"}], schema, threads=1)
    assert ids(result) == [2]
    assert column(result.errors, "message") == [
        "... (the line fails more than 200000 checks, too many to list)",
        "'3' is not of type 'integer'",
    ]


def test_with_too_many_errors_the_first_is_given():
    result = read([{"xs": [1] + ["x"] * 300_000}], record(xs=array(INTEGER)))
    assert column(result.errors, "pointer") == ["/xs/1", ""]


def test_pointers_count_towards_the_cap_on_error_text():
    schema = record(m={"type": "object", "additionalProperties": array(INTEGER)})
    result = read([{"m": {"k" * 20_000: ["x"] * 5000}}], schema)
    assert result.errors.nbytes < 2 * 2**20
    assert column(result.errors, "message")[-1].endswith("(error text cut at 1 MiB)")


def test_pruning_repairs_more_errors_than_could_be_listed():
    result = read([{"xs": [7] + ["x"] * 60_000}], record(xs=array(INTEGER)), prune_invalid=True)
    assert column(result.table, "xs") == [[7]]
    assert result.pruned.num_rows == 60_000
