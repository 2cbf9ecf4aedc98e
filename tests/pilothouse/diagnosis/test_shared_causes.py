from pilothouse.diagnosis.shared_causes import Evidence, SharedCauses


def names(causes, **signatures):
    """Each keyword is a place that fails with that signature. Returns each place's cause."""
    found = [(Evidence(place, signature), place) for place, signature in signatures.items()]
    return {place: name for name, places in causes.group(found).items() for place in places}


def test_a_service_that_fails_in_another_way_is_still_the_same_cause():
    causes = SharedCauses()
    before = names(causes, answers_503="db:5432")
    assert names(causes, refuses="db:5432") == {"refuses": before["answers_503"]}


def test_a_place_that_has_recovered_does_not_rejoin_its_old_cause_with_another_error():
    causes = SharedCauses()
    outage = names(causes, p="db:5432", q="db:5432")["p"]
    assert names(causes, q="db:5432") == {"q": outage}
    later = names(causes, p="dns:53", q="db:5432")
    assert later["q"] == outage != later["p"]
    assert names(causes, p="dns:53", q="db:5432") == later
