"""Answers with status 200, each with its platform. All bill 7 tokens in and 3 out."""

import json


def openai(finish="stop", **message):
    choice = {"message": {"role": "assistant", **message}, "finish_reason": finish}
    return "openai", {"choices": [choice], "usage": {"prompt_tokens": 7, "completion_tokens": 3}}


def anthropic(stop, *content):
    usage = {"input_tokens": 7, "output_tokens": 3}
    return "anthropic", {"content": content, "stop_reason": stop, "usage": usage}


def gemini(**body):
    return "gemini", {**body, "usageMetadata": {"promptTokenCount": 7, "thoughtsTokenCount": 3}}


def candidate(finish, *parts):
    return gemini(candidates=[{"finishReason": finish, **({"content": {"parts": parts}} if parts else {})}])


def stream(platform, *events):
    return platform, b": waiting\r\n\r\n" + "".join(f"data: {json.dumps(e)}\r\n\r\n" for e in events).encode()
