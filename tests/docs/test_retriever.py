import threading

import pytest

from loopcap.agents import Retriever
from loopcap.agents.docs import vectors
from loopcap.errors import ModelError, UsageError


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "notes" / "pets").mkdir(parents=True)
    (tmp_path / "notes" / "pets" / "dog.md").write_text("# Rex\n\nThe dog eats twice a day.")
    (tmp_path / "notes" / "car.txt").write_text("The car was serviced in March.")
    return tmp_path / "notes"


def sources(retriever, query, **options):
    return [passage.source for passage in retriever.search(query, **{"semantic": False, **options})]


def test_meaning_finds_what_keywords_miss(folder):
    retriever = Retriever(folder)
    assert sources(retriever, "automobile maintenance") == []
    assert sources(retriever, "automobile maintenance", semantic=True) == ["car.txt:1"]
    assert sources(retriever, "What is the capital of Peru?", semantic=True) == []


def test_only_changed_files_are_read_again(folder):
    read = []
    Retriever(folder)
    Retriever(folder, progress=lambda *step: read.append(step))
    assert read == []
    (folder / "car.txt").write_text("The van was serviced in April.")
    retriever = Retriever(folder, progress=lambda *step: read.append(step))
    assert read == [("Reading files", 1, 1)]
    assert (sources(retriever, "van"), sources(retriever, "car March")) == (["car.txt:1"],) * 2
    assert sources(retriever, "March") == []
    (folder / "pets" / "dog.md").unlink()
    retriever.refresh()
    assert sources(retriever, "dog") == []


def test_an_unreadable_file_is_named_each_time_and_the_rest_is_found(folder):
    (folder / "broken.pdf").write_bytes(b"not a pdf")
    for _ in range(2):
        retriever = Retriever(folder)
        assert list(retriever.skipped) == ["broken.pdf"]
        assert sources(retriever, "Rex") == ["pets/dog.md:3"]


def test_files_of_the_same_name_stay_apart(folder, tmp_path):
    (tmp_path / "old").mkdir()
    (tmp_path / "old" / "car.txt").write_text("The car was sold.")
    retriever = Retriever(folder, tmp_path / "old", folder / "car.txt")
    assert sorted(sources(retriever, "car")) == ["notes/car.txt:1", "old/car.txt:1"]


def test_a_missing_path_is_refused(tmp_path):
    with pytest.raises(UsageError, match="nowhere"):
        Retriever(tmp_path / "nowhere")


def test_a_damaged_index_is_made_again(folder, own_indexes):
    Retriever(folder)
    for file in (own_indexes / "indexes").iterdir():
        file.unlink()
        file.write_bytes(b"rubbish" * 1000)
    assert sources(Retriever(folder), "dog") == ["pets/dog.md:3"]


def test_adding_a_name_again_replaces_its_text():
    retriever = Retriever().add("a", "Apples are red.").add("a", "Pears are green.")
    assert (sources(retriever, "apples"), sources(retriever, "pear")) == ([], ["a:1"])


@pytest.mark.parametrize(
    "query", ['"tea', "tea OR NOT (", "text:tea*", "tea\0\ud800", "CAFE", "绿茶"]
)
def test_a_query_is_only_words(query):
    retriever = Retriever().add("a", "Tea is not text. Un café. 我喜欢绿茶。")
    assert sources(retriever, query) == ["a:1"]


def test_keywords_work_while_embeddings_are_built(folder, monkeypatch):
    release, real = threading.Event(), vectors.embed
    monkeypatch.setattr(vectors, "WAIT_FOR_PASSAGES", 1)
    monkeypatch.setattr(vectors, "embed", lambda texts: release.wait(30) and real(texts))
    retriever = Retriever(folder)
    assert sources(retriever, "dog", semantic=True) == ["pets/dog.md:3"]
    assert sources(retriever, "automobile maintenance", semantic=True) == []
    release.set()
    retriever._vectors._worker.join()
    assert sources(retriever, "automobile maintenance", semantic=True) == ["car.txt:1"]


def test_without_the_embedding_model_keywords_still_work(folder, monkeypatch, caplog):
    def offline(texts):
        raise ModelError("The hub cannot be reached.")

    monkeypatch.setattr(vectors, "embed", offline)
    assert sources(Retriever(folder), "dog", semantic=True) == ["pets/dog.md:3"]
    assert "keywords alone" in caplog.text
