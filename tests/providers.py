"""The scripted server as each provider: its path, its shapes, its demands and its errors.

No hosted provider has been called. Each comment names where a behaviour was read; `a/b#1` is an
issue on GitHub that quotes the server. Where a source is silent, a profile keeps the plain shape.
"""

import hashlib
from itertools import pairwise
import json
import re

from agent_lessons.exercises.scripted import Provider, Reply, tokens_in

CLAUDE = "scripted-claude"  # it marks a request on Anthropic's own API
THOUGHT = "Let me weigh that up."
UNSIGNED = "skip_thought_signature_validator"


class Profile(Provider):
    context = 400  # in the scripted server's tokens, which are words
    too_long = ""  # the provider's words for an overflow
    efforts = None  # the values of reasoning_effort that it takes, if not all
    no_such_effort = ""

    def read(self, request):
        effort = request.get("reasoning_effort")
        if effort and self.efforts and effort not in self.efforts:
            return Reply(self.no_such_effort.format(effort=effort), status=400)
        if refusal := self.objection(request):
            return refusal
        if waiting := unanswered(request):  # every hosted provider refuses this, in its own words
            return Reply(f"These tool calls are not followed by results: {waiting}", status=400)
        if (size := tokens_in(request)) > self.context:
            return self.overflow(self.too_long.format(size=size, limit=self.context))
        return request

    def objection(self, request):
        return None

    def overflow(self, words):
        return Reply(words, status=400)

    def error(self, status, words):
        return openai_error(words)

    def whole(self, completion):
        self.dress(completion["choices"][0]["message"])
        return completion

    def streamed(self, chunks):
        for delta in deltas(chunks):
            self.dress(delta)
        return self.restream(chunks)

    def dress(self, message):
        """Change a message, or a delta, in place."""

    def restream(self, chunks):
        return chunks


class OpenAI(Profile):
    """GPT-5.6. BerriAI/litellm#34569 and ItzCrazyKns/Vane#1173; the rest from public logs."""

    too_long = (
        "Input tokens exceed the configured limit of {limit} tokens. "
        "Your messages resulted in {size} tokens. Please reduce the length of the messages."
    )

    def objection(self, request):
        if request.get("tools") and request.get("reasoning_effort") != "none":
            words = (
                f"Function tools with reasoning_effort are not supported for {request['model']} in "
                "/v1/chat/completions. To use function tools, use /v1/responses or set "
                "reasoning_effort to 'none'."
            )
            return refused(openai_error(words, param="reasoning_effort"))
        if "max_tokens" in request and request["model"] != CLAUDE:
            words = (
                "Unsupported parameter: 'max_tokens' is not supported with this model. "
                "Use 'max_completion_tokens' instead."
            )
            return refused(openai_error(words, param="max_tokens", code="unsupported_parameter"))
        return None

    def overflow(self, words):
        return refused(openai_error(words, param="messages", code="context_length_exceeded"))

    def restream(self, chunks):
        return with_arguments_in_pieces(chunks)


class ResponsesOnly(OpenAI):
    """A model that cannot stop thinking, and so takes no tools here. Kilo-Org/cloud#3807."""

    efforts = ("minimal", "low", "medium", "high")
    no_such_effort = (
        "Unsupported value: 'reasoning_effort' does not support '{effort}' with this model. "
        "Supported values are: 'minimal', 'low', 'medium', and 'high'."
    )


class Anthropic(Profile):
    """Both of its APIs. The overflow is from pi-mono's overflow.ts. Its page on the OpenAI API
    says that response_format is ignored, but its users' logs show these refusals; the keywords are
    from laravel/ai#715. That page also says that it ignores reasoning_effort, and has no cache.
    Not confirmed: that this API words an overflow as its own API does."""

    too_long = "prompt is too long: {size} tokens > {limit} maximum"

    def objection(self, request):
        if not (form := request.get("response_format")):
            return None
        if form["type"] != "json_schema":
            return Reply("response_format.type: Input should be 'json_schema'", status=400)
        if not form["json_schema"].get("strict"):
            return Reply("response_format.json_schema.strict: Input should be True", status=400)
        for problem in self.problems(form["json_schema"]["schema"]):
            return Reply(f"response_format.json_schema.schema: {problem}", status=400)
        return None

    def problems(self, schema):
        kind = schema.get("type")
        if not schema.keys() & {"type", "anyOf", "$ref"}:
            yield "Empty schema ({}) is not supported"
        for word in schema.keys() & {"minimum", "maximum", "minLength", "maxLength", "maxItems"}:
            yield f"For '{kind}' type, property '{word}' is not supported"
        if kind == "object" and schema.get("additionalProperties") is not False:
            yield "For 'object' type, 'additionalProperties' must be explicitly set to false"
        inner = [*schema.get("properties", {}).values(), *schema.get("$defs", {}).values()]
        inner += [*schema.get("anyOf", []), *([schema["items"]] if "items" in schema else [])]
        for part in inner:
            yield from self.problems(part)

    def error(self, status, words):
        return {"type": "error", "error": {"type": "invalid_request_error", "message": words}}


class Gemini(Profile):
    """ai.google.dev/gemini-api/docs/thought-signatures; the stream from open-webui/computer#224 and
    googleapis/python-genai#2868; the list from TokenRhythm/opensquilla#225; pi-mono's overflow.ts.
    The stand-in for a signature is from jeremychone/rust-genai#115. Not confirmed: that this API
    counts thinking only in the total, as its own does (mozilla-ai/any-llm#1290). Here it does."""

    path = "/v1beta/openai"
    too_long = (
        "The input token count ({size}) exceeds the maximum number of tokens allowed ({limit})."
    )

    def objection(self, request):
        for message in this_turn(request):
            for first in calls(message)[:1]:
                signature = first.get("extra_content", {}).get("google", {})
                if signature.get("thought_signature") not in (digest(first["id"]), UNSIGNED):
                    words = "Function call is missing a thought_signature in functionCall parts."
                    return Reply(words, status=400)
        return None

    def error(self, status, words):
        return [{"error": {"code": status, "message": words, "status": "INVALID_ARGUMENT"}}]

    def signature(self, call):
        return {"google": {"thought_signature": digest(call["id"])}}

    def dress(self, message):
        for position, call in enumerate(calls(message)):
            if call.pop("index", position) == 0:  # of parallel calls, only the first is signed
                call["extra_content"] = self.signature(call)

    def whole(self, completion):
        return self.with_thinking(super().whole(completion))

    def with_thinking(self, body):
        if "usage" in body:
            body["usage"]["total_tokens"] += len(THOUGHT.split())
        return body

    def restream(self, chunks):
        self.with_thinking(chunks[-1])
        for choice in (choice for chunk in chunks for choice in chunk["choices"]):
            if choice["finish_reason"] == "tool_calls":
                choice["finish_reason"] = "stop"
        return chunks


class DeepSeek(Profile):
    """V4, which thinks by default. api-docs.deepseek.com/guides/thinking_mode; the refusals from
    anomalyco/opencode#24083, deepseek-ai/DeepSeek-V3#1376, presenton/presenton#676,
    evalstate/fast-agent#621, a PHP client's README and, for the role, users' logs.
    An empty reasoning_content is
    taken, as discussion 739 of deepseek-ai/deepseek-harness implies."""

    too_long = (
        "This model's maximum context length is {limit} tokens. However, you requested {size} "
        "tokens ({size} in the messages, 0 in the completion). "
        "Please reduce the length of the messages or completion."
    )

    def objection(self, request):
        thinks = request.get("thinking") != {"type": "disabled"}
        messages, form = request["messages"], request.get("response_format", {}).get("type")
        if any(message["role"] == "developer" for message in messages):
            words = "messages[0].role: unknown variant `developer`"
        elif form == "json_schema":
            words = "This response_format type is unavailable now"
        elif form == "json_object" and "json" not in json.dumps(messages).lower():
            words = (
                "Prompt must contain the word 'json' in some form to use 'response_format' of "
                "type 'json_object'"
            )
        elif thinks and request.get("tool_choice", "auto") not in ("auto", "none"):
            words = "Thinking mode does not support this tool_choice"
        elif thinks and any(calls(m) and m.get("reasoning_content") is None for m in messages):
            words = "The `reasoning_content` in the thinking mode must be passed back to the API."
        else:
            return None
        return Reply(words, status=400)

    def error(self, status, words):
        return openai_error(words, code="invalid_request_error")

    def whole(self, completion):
        completion["choices"][0]["message"]["reasoning_content"] = THOUGHT
        return self.with_cache(completion)

    def with_cache(self, body):
        if usage := body.get("usage"):
            usage["prompt_cache_hit_tokens"] = 1
            usage["prompt_cache_miss_tokens"] = usage["prompt_tokens"] - 1
        return body

    def restream(self, chunks):
        self.with_cache(chunks[-1])
        thoughts = [{"content": None, "reasoning_content": part} for part in halves(THOUGHT)]
        return [chunks[0], *(like(chunks[0], delta) for delta in thoughts), *chunks[1:]]


class Groq(Profile):
    """The refusals from janhq/jan#8136, fanenr/chatbot#21 and, for the free plan's size limit,
    ITSpecialist111/ai_automation_suggester#61. x_groq is from the test fixtures of its clients.
    This is gpt-oss, which takes a schema; some of Groq's models do not. A prompt that describes
    actions makes it call a tool, as its users' logs show. Not confirmed: that a line in the prompt
    always stops that. Here it does. The efforts are from theopenco/llmgateway#3422."""

    path = "/openai/v1"
    efforts = ("low", "medium", "high")
    no_such_effort = "`reasoning_effort` must be one of `low`, `medium`, or `high`"
    too_long = (
        "Request too large for model `scripted` in organization `org_1` service tier `on_demand` "
        "on tokens per minute (TPM): Limit {limit}, Requested {size}, "
        "please reduce your message size and try again."
    )

    def objection(self, request):
        for n, message in enumerate(request["messages"]):
            if "reasoning_content" in message:
                words = (
                    f"'messages.{n}' : for 'role:assistant' the following must be satisfied"
                    f"[('messages.{n}' : property 'reasoning_content' is unsupported)]"
                )
                return Reply(words, status=400)
        prompt = str(request["messages"][0]["content"])
        if "Action:" in prompt and not request.get("tools") and "no function call" not in prompt:
            words = "Tool choice is none, but model called a tool"
            return refused(openai_error(words, code="tool_use_failed"))
        return None

    def overflow(self, words):
        error = {"message": words, "type": "tokens", "code": "rate_limit_exceeded"}
        return refused({"error": error}, 413)

    def restream(self, chunks):
        *rest, finish, counts = chunks
        usage = {"usage": counts["usage"]}
        return [*rest, finish | usage | {"x_groq": usage}]


class Mistral(Profile):
    """A model that reasons. Its parts are from microsoft/agent-framework#6978; the refusals from
    mistralai/mistral-vibe#1075, charmbracelet/crush#1590, editor-code-assistant/eca#231 and
    Portkey's error library; the order of roles from datapizza-labs/datapizza-ai#98; the last chunk
    from the test fixtures of a client; the efforts from architects-toolkit/SmartHopper#647; Agno's
    flags from agno-agi/agno#5521. Not confirmed: whether it refuses stream_options."""

    efforts = ("none", "high")
    no_such_effort = (
        "reasoning_effort='{effort}' is not supported for this model. "
        "Must be one of (<ReasoningEffort.none: 'none'>, <ReasoningEffort.high: 'high'>)"
    )
    too_long = (
        "Prompt contains {size} tokens, too large for model with {limit} maximum context length"
    )

    def objection(self, request):
        if ("tool", "user") in pairwise(message["role"] for message in request["messages"]):
            more = {"type": "invalid_request_message_order", "code": "3230"}
            return refused(self.error(400, "Unexpected role 'user' after role 'tool'") | more)
        extras = [[name] for name in ("store", "max_completion_tokens") if name in request]
        for n, tool in enumerate(request.get("tools", [])):
            unknown = tool["function"].keys() - {"name", "description", "parameters", "strict"}
            extras += [["tools", n, "function", name] for name in unknown]
        for n, message in enumerate(request["messages"]):
            if "reasoning_content" in message:
                extras.append(["messages", n, "assistant", "reasoning_content"])
            for call_id in [*(call["id"] for call in calls(message)), message.get("tool_call_id")]:
                if call_id is not None and not re.fullmatch("[a-zA-Z0-9]{9}", call_id):
                    words = (
                        f"Tool call id was {call_id} but must be a-z, A-Z, 0-9, with a length of 9."
                    )
                    more = {"type": "invalid_function_call", "code": "3280"}
                    return refused(self.error(400, words) | more)
        problem = {"type": "extra_forbidden", "msg": "Extra inputs are not permitted"}
        detail = [problem | {"loc": ["body", *place]} for place in extras]
        return refused(self.error(422, {"detail": detail}), 422) if detail else None

    def error(self, status, words):
        return {"object": "error", **openai_error(words)["error"]}

    def dress(self, message):
        for call in calls(message):
            call["id"] = digest(call["id"])[:9]

    def thinking(self):
        return {"type": "thinking", "thinking": [{"type": "text", "text": THOUGHT}]}

    def whole(self, completion):
        message = super().whole(completion)["choices"][0]["message"]
        text = [{"type": "text", "text": message["content"]}] if message["content"] else []
        message["content"] = [self.thinking(), *text]
        return completion

    def restream(self, chunks):
        first, *middle, finish, counts = chunks
        if made := [call for delta in deltas(middle) for call in calls(delta)]:
            middle = [chunk for chunk in middle if not calls(chunk["choices"][0]["delta"])]
            finish["choices"][0]["delta"] = {"content": None, "tool_calls": made}
        thought = like(first, {"content": [self.thinking()]})
        return [first, thought, *middle, finish | {"usage": counts["usage"]}]


class OpenRouter(Profile):
    """With Gemini behind it. openrouter.ai/docs/api-reference/streaming and its page on errors; the
    refusal from UKGovernmentBEIS/inspect_ai#2838; the details from its clients' test fixtures, and
    their stand-in from RooCodeInc/Roo-Code#10640."""

    path = "/api/v1"
    too_long = (
        "This endpoint's maximum context length is {limit} tokens. "
        "However, you requested about {size} tokens ({size} of text input)."
    )

    def objection(self, request):
        for message in this_turn(request):
            if calls(message) and message.get("reasoning_details") not in (
                self.details(message),
                [self.details(message)[0] | {"data": UNSIGNED}],
            ):
                words = (
                    "Gemini models require OpenRouter reasoning details to be preserved in each "
                    "request."
                )
                return Reply(words, status=400)
        return None

    def overflow(self, words):
        return refused({"error": {"message": words, "code": 400}})

    def error(self, status, words):
        """The reason is not in `message`."""
        metadata = {"raw": words, "provider_name": "Google"}
        return {
            "error": {"message": "Provider returned error", "code": status, "metadata": metadata}
        }

    def details(self, message):
        call_id = calls(message)[0]["id"]
        kind = {"type": "reasoning.encrypted", "format": "google-gemini-v1", "index": 0}
        return [kind | {"id": call_id, "data": digest(call_id)}]

    def dress(self, message):
        if calls(message) and calls(message)[0].get("index", 0) == 0:
            message["reasoning_details"] = self.details(message)

    def restream(self, chunks):
        return [event for chunk in chunks for event in ("OPENROUTER PROCESSING", chunk)]


class Azure(Profile):
    """The v1 API, with the asynchronous content filter on. learn.microsoft.com's reference for it;
    the chunks from openai/openai-python#1677 and langchain-ai/langchain#18977; the overflow from
    Portkey's error library."""

    path = "/openai/v1"
    too_long = (
        "This model's maximum context length is {limit} tokens. However, your messages resulted "
        "in {size} tokens. Please reduce the length of the messages."
    )

    def restream(self, chunks):
        blank = {"id": "", "object": "", "created": 0, "model": ""}
        verdict = {"content_filter_results": {"hate": {"filtered": False, "severity": "safe"}}}
        opening = {"choices": [], "prompt_filter_results": [{"prompt_index": 0, **verdict}]}
        no_delta = {"choices": [{"index": 0, "finish_reason": None, **verdict}]}
        return [blank | opening, *with_arguments_in_pieces(chunks), blank | no_delta]


class Ollama(Profile):
    """As version 0.24 was seen to behave, with a model that cannot think, such as llama3.2
    (Gitlawb/openclaude#1371). test_ollama.py runs the real one."""

    def read(self, request):
        if request.get("reasoning_effort", "none") != "none":
            return Reply(f'"{request["model"]}" does not support thinking', status=400)
        seen = without(request, "tool_choice") | {"messages": list(request["messages"])}
        messages = seen["messages"]
        oldest = int(messages[0]["role"] == "system")
        while tokens_in(seen) > self.context and len(messages) > oldest + 1:
            del messages[oldest]
        return seen

    def dress(self, message):
        message.update(role="assistant", content=message.get("content") or "")
        for position, call in enumerate(calls(message)):
            call.setdefault("index", position)


class LMStudio(Profile):
    """The tool-use page of lmstudio-ai/docs; the error, a bare string, from Gitlawb/openclaude#353.
    Not confirmed: its other ways with a full context, which depend on a setting."""

    too_long = (
        "The number of tokens to keep from the initial prompt is greater than the context length "
        "(n_keep: {size}>= n_ctx: {limit}). "
        "Try to load the model with a larger context length, or provide a shorter input."
    )

    def error(self, status, words):
        return {"error": words}

    def dress(self, message):
        if calls(message):
            message.pop("content", None)
        for call in calls(message):
            call["id"] = str(int(digest(call["id"]), 16))[:9]

    def restream(self, chunks):
        return with_arguments_in_pieces(chunks)


class VLLM(Profile):
    """Started with a tool parser. The flat error is from vllm-project/vllm#4667; the overflow, the
    nulls and the opening of a call are from its users' logs. Not confirmed from its source."""

    too_long = (
        "This model's maximum context length is {limit} tokens. However, your request has {size} "
        "input tokens. Please reduce the length of the input messages."
    )

    def error(self, status, words):
        kind = {"object": "error", "type": "BadRequestError", "param": None}
        return kind | {"message": words, "code": status}

    def dress(self, message):
        for call in calls(message):
            call["id"] = f"chatcmpl-tool-{digest(call['id'])[:16]}"

    def whole(self, completion):
        nulls = dict.fromkeys(("refusal", "annotations", "audio", "function_call", "reasoning"))
        super().whole(completion)["choices"][0]["message"].update(nulls)
        return completion

    def restream(self, chunks):
        return with_arguments_in_pieces(chunks, opening={})


PROFILES = {
    "OpenAI": OpenAI,
    "Anthropic": Anthropic,
    "Gemini": Gemini,
    "DeepSeek": DeepSeek,
    "Groq": Groq,
    "Mistral": Mistral,
    "OpenRouter": OpenRouter,
    "Azure": Azure,
    "Ollama": Ollama,
    "LM Studio": LMStudio,
    "vLLM": VLLM,
}


def use(provider, course, server):
    server.provider = PROFILES[provider]()
    course.env.update(server.settings(), ANTHROPIC_MODEL_ID=CLAUDE)


def openai_error(words, param=None, code=None):
    error = {"message": words, "type": "invalid_request_error", "param": param, "code": code}
    return {"error": error}


def refused(body, status=400):
    return Reply(status=status, raw=json.dumps(body))


def without(request, name):
    return {key: value for key, value in request.items() if key != name}


def calls(message):
    return message.get("tool_calls") or []


def unanswered(request):
    waiting = set()
    for message in request["messages"]:
        if waiting and message["role"] != "tool":
            break
        waiting = (waiting - {message.get("tool_call_id")}) | {c["id"] for c in calls(message)}
    return waiting


def this_turn(request):
    messages = request["messages"]
    return messages[max(n for n, message in enumerate(messages) if message["role"] == "user") :]


def digest(text):
    return hashlib.sha256(text.encode()).hexdigest()


def halves(text):
    return text[: len(text) // 2], text[len(text) // 2 :]


def deltas(chunks):
    return [choice["delta"] for chunk in chunks for choice in chunk["choices"]]


def like(chunk, delta):
    return chunk | {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]}


def with_arguments_in_pieces(chunks, opening=None):
    """A call opens with its id and its name. The pieces that follow have only its index."""
    for chunk in chunks:
        if not (made := [call for delta in deltas([chunk]) for call in calls(delta)]):
            yield chunk
        for call in made:
            function = call["function"]
            start = {"name": function["name"]} | ({"arguments": ""} if opening is None else opening)
            yield like(chunk, {"tool_calls": [call | {"function": start}]})
            for piece in halves(function["arguments"]):
                part = {"index": call["index"], "function": {"arguments": piece}}
                yield like(chunk, {"tool_calls": [part]})
