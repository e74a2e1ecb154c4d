import pytest
from langchain_core.messages import HumanMessage

from loopcap import Agent, Budget, load_model
from loopcap.errors import ModelError, UsageError
from tests.core.canned import ok, says

IMAGE = {"type": "image", "base64": "aW1n", "mime_type": "image/png"}
PDF = {"type": "file", "base64": "cGRm", "mime_type": "application/pdf", "filename": "a.pdf"}
SETTINGS = {"temperature": 0.5, "max_tokens": 300, "reasoning": "high"}


def test_the_smaller_of_the_setting_and_the_budget_limits_a_reply(server, db):
    server.replies += [says("Hi")] * 2
    agent = Agent(model=load_model("openai:m", server.url, **SETTINGS), db=db)
    agent.run("Go")
    Agent(model=load_model("openai:m", server.url, **SETTINGS), budget=Budget(tokens=250)).run("Go")
    roomy, tight = server.bodies
    assert (roomy["temperature"], roomy["max_tokens"], roomy["reasoning_effort"]) == (
        0.5,
        300,
        "high",
    )
    assert tight["max_tokens"] < 250


def test_ollama_takes_settings_and_images_but_no_pdf(server):
    server.replies += [ok({}), ok({"done": True, "message": {"content": "A cat"}})]
    model = load_model("ollama:m", server.url, **SETTINGS)
    assert model.invoke([HumanMessage(["What is it?", IMAGE])]).text == "A cat"
    sent = server.bodies[-1]
    assert sent["messages"] == [{"role": "user", "content": "What is it?", "images": ["aW1n"]}]
    assert (sent["options"]["temperature"], sent["options"]["num_predict"]) == (0.5, 300)
    assert sent["think"] == "high"
    with pytest.raises(ModelError, match="Send the file's text"):
        model.invoke([HumanMessage([PDF])])


def test_chat_completions_takes_images_and_files(server):
    server.replies.append(says("Seen"))
    load_model("openai:m", server.url).invoke([HumanMessage(["Look", IMAGE, PDF])])
    file = {"file_data": "data:application/pdf;base64,cGRm", "filename": "a.pdf"}
    assert server.bodies[0]["messages"][0]["content"] == [
        {"type": "text", "text": "Look"},
        {"type": "image_url", "image_url": {"url": "data:image/png;base64,aW1n"}},
        {"type": "file", "file": file},
    ]


def test_the_embedded_model_takes_settings():
    request = load_model("local", **SETTINGS)._request([], None, {"max_tokens": 900})
    assert (request.temperature, request.max_tokens, request.think) == (0.5, 300, True)


@pytest.mark.parametrize(
    "wrong", [{"temperature": -1}, {"temperature": "hot"}, {"max_tokens": 0}, {"reasoning": "hard"}]
)
def test_a_wrong_setting_is_refused(wrong):
    with pytest.raises(UsageError, match=repr(*wrong.values())):
        load_model("local", **wrong)
