"""Agno's OpenAIChat, made to notice what goes wrong. The requests are still Agno's own."""

from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
import json
import re
from typing import Any, ClassVar
from uuid import uuid4

from agent_lessons.agno_support.context_fit import ContextFit
from agent_lessons.errors import TurnFailed
from agent_lessons.services.endpoint import client_limits
from agent_lessons.text import storable
from agent_lessons.turns.attempt import current_attempt
from agno.models.message import Message
from agno.models.openai import OpenAIChat as AgnoOpenAIChat
from agno.models.response import ModelResponse
from agno.tools.function import Function, FunctionCall
from opentelemetry.trace import get_current_span


@dataclass
class OpenAIChat(AgnoOpenAIChat):
    """Use it exactly as you would `agno.models.openai.OpenAIChat`."""

    # Agno sends the system prompt as "developer", which many servers refuse.
    default_role_map: ClassVar = {**AgnoOpenAIChat.default_role_map, "system": "system"}  # type: ignore[misc]

    def __post_init__(self) -> None:
        super().__post_init__()  # type: ignore[no-untyped-call]
        self.client_params = client_limits() | (self.client_params or {})
        self._fit = ContextFit()

    def _invoke_with_retry(self, **request: Any) -> ModelResponse:
        with _failure_noted():
            return super()._invoke_with_retry(**request)

    async def _ainvoke_with_retry(self, **request: Any) -> ModelResponse:
        with _failure_noted():
            return await super()._ainvoke_with_retry(**request)

    def _invoke_stream_with_retry(self, **request: Any) -> Iterator[ModelResponse]:
        with _failure_noted():
            for try_ in self._fit.tries(request.pop("messages")):
                with try_ as messages, _whole_reply() as watch:
                    for delta in super()._invoke_stream_with_retry(messages=messages, **request):
                        yield watch(delta)

    async def _ainvoke_stream_with_retry(self, **request: Any) -> AsyncIterator[ModelResponse]:
        with _failure_noted():
            for try_ in self._fit.tries(request.pop("messages")):
                with try_ as messages, _whole_reply() as watch:
                    deltas = super()._ainvoke_stream_with_retry(messages=messages, **request)
                    async for delta in deltas:
                        yield watch(delta)

    def _parse_provider_response_delta(self, response_delta: Any) -> ModelResponse:
        """Agno drops the finish reason, which is the only sign that a reply is whole."""
        parsed = super()._parse_provider_response_delta(response_delta)
        choice = response_delta.choices[0] if response_delta.choices else None
        content = parsed.content or getattr(choice and choice.delta, "refusal", None)
        if isinstance(content, list):  # some servers stream typed parts
            content = "".join(part.get("text", "") for part in content)
        parsed.content = storable(content) if content else None
        for part in getattr(choice and choice.delta, "tool_calls", None) or []:
            if part.function and isinstance(part.function.arguments, dict):  # some skip the text
                part.function.arguments = json.dumps(part.function.arguments)
        if choice and choice.finish_reason:
            parsed.provider_data = {"finish_reason": choice.finish_reason}
            get_current_span().set_attribute("llm.finish_reason", choice.finish_reason)
        return parsed

    def get_request_params(self, *args: Any, **kwargs: Any) -> dict[str, Any]:
        """The instrumentor leaves the reply's schema and the tool choice out of the span."""
        params = super().get_request_params(*args, **kwargs)
        if "response_format" in params or "tool_choice" in params:
            shown = {name: params[name] for name in params if not re.match("tools|extra_", name)}
            get_current_span().set_attribute("llm.invocation_parameters", json.dumps(shown))
        return params

    def create_function_call_result(self, *args: Any, **kwargs: Any) -> Message:
        result = super().create_function_call_result(*args, **kwargs)
        if isinstance(result.content, str):
            result.content = storable(result.content)
        return result

    def _format_tools(self, tools: Any) -> list[dict[str, Any]]:
        """Agno's own flags, such as requires_confirmation, mean nothing to a model."""
        formatted = super()._format_tools(tools)
        for tool in formatted:
            if function := tool.get("function"):
                wanted = ("name", "description", "parameters", "strict")
                tool["function"] = {key: function[key] for key in wanted if key in function}
        return formatted

    @staticmethod
    def parse_tool_calls(tool_calls_data: list[Any]) -> list[dict[str, Any]]:
        """Some servers stream calls with no id, or give every call the same index or none."""
        calls: list[dict[str, Any]] = []
        by_index: dict[int | None, dict[str, Any]] = {}
        for part in tool_calls_data:
            name = part.function and part.function.name
            call = by_index.get(part.index)
            if call is None or (name and call["function"]["name"] and part.id != call["id"]):
                function = {"name": "", "arguments": ""}
                call_id = part.id or f"call_{uuid4().hex[:8]}"
                call = by_index[part.index] = {
                    "id": call_id,
                    "type": "function",
                    "function": function,
                }
                calls.append(call)
            call["function"]["name"] = name or call["function"]["name"]
            call["function"]["arguments"] += (part.function and part.function.arguments) or ""
        return calls

    def get_function_calls_to_run(
        self,
        assistant_message: Message,
        messages: list[Message],
        functions: dict[str, Function] | None = None,
    ) -> list[FunctionCall]:
        """Cap the tool loop, which tool_call_limit does not end, and answer broken calls."""
        attempt = current_attempt()
        attempt.tool_rounds += 1
        if attempt.tool_rounds > attempt.max_tool_rounds:
            with _failure_noted():
                raise TurnFailed(
                    f"Stopped: no answer after {attempt.max_tool_rounds} rounds of tool calls. "
                    "Ask in other words, or raise max_tool_rounds."
                )
        sound = []
        for call in assistant_message.tool_calls or []:
            if problem := _mend(call["function"], functions or {}):
                attempt.notes.append(f"The model made a broken tool call, and was told: {problem}")
                messages.append(Message(role="tool", tool_call_id=call["id"], content=problem))
            else:
                sound.append(call)
        only_sound = Message(role="assistant", tool_calls=sound)
        return super().get_function_calls_to_run(only_sound, messages, functions)


def _mend(call: dict[str, Any], functions: dict[str, Function]) -> str:
    """Say what is wrong with a call. Servers refuse a broken one when it is sent back to them."""
    name, arguments = call["name"], call["arguments"] or "{}"
    try:
        is_object = isinstance(json.loads(arguments), dict)
    except ValueError:
        is_object = False
    call.update(
        name=re.sub(r"[^\w-]", "_", name) or "_", arguments=arguments if is_object else "{}"
    )
    if name not in functions:
        return f"Error: there is no tool named {name}. The tools are: {', '.join(functions)}."
    return "" if is_object else "Error: the arguments were not a JSON object. Call it again."


@contextmanager
def _failure_noted() -> Iterator[None]:
    """Agno's run() does not raise: it returns the error's text as if the model had said it."""
    attempt = current_attempt()
    attempt.stop_if_failed()
    try:
        yield
    except (Exception, KeyboardInterrupt) as error:
        attempt.fail(error)
        raise


@contextmanager
def _whole_reply() -> Iterator[Any]:
    """Yields a function to pass each delta through. Agno would store half a reply, or none."""
    reason, has_words = "", False

    def watch(delta: ModelResponse) -> ModelResponse:
        nonlocal reason, has_words
        reason = (delta.provider_data or {}).get("finish_reason", reason)
        has_words = has_words or bool((delta.content or "").strip() or delta.tool_calls)
        return delta

    yield watch
    if not reason and not has_words:
        raise TurnFailed(
            "The server's answer was not a model's streamed reply. Check OPENAI_BASE_URL in .env."
        )
    if reason in ("", "error"):
        raise TurnFailed("The reply broke off before its end, so it is not kept. Try again.")
    if not has_words:
        raise TurnFailed(f"The model's reply was empty (it stopped with {reason}). Try again.")
