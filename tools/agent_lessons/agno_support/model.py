"""Agno's OpenAIChat, made to notice what goes wrong. The requests are still Agno's own."""

from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
import json
import re
from typing import Any, ClassVar

from agent_lessons.agno_support import effects
from agent_lessons.chat.failures import is_cancellation
from agent_lessons.kit.errors import TurnFailed
from agent_lessons.patches import patch
from agent_lessons.record import tap
from agent_lessons.record.open_turn import OpenTurn, current_turn, fail_the_turn
from agent_lessons.services.endpoint import client_limits
from agent_lessons.text import one_line, redacted, storable
from agno.models.message import Message
from agno.models.openai import OpenAIChat as AgnoOpenAIChat
from agno.models.response import ModelResponse
from agno.tools.function import Function, FunctionCall
from agno.utils.message import normalize_tool_messages
from opentelemetry.trace import get_current_span

# DeepSeek and OpenRouter want their reasoning back once a tool has been called.
_SENT_BACK = ("reasoning_content", "reasoning_details")


@dataclass
class OpenAIChat(AgnoOpenAIChat):
    """Use it exactly as you would `agno.models.openai.OpenAIChat`."""

    # Agno sends the system prompt as "developer", which many servers refuse.
    default_role_map: ClassVar = {**AgnoOpenAIChat.default_role_map, "system": "system"}  # type: ignore[misc]

    def __post_init__(self) -> None:
        super().__post_init__()  # type: ignore[no-untyped-call]
        self.client_params = client_limits() | (self.client_params or {})
        tap.install()

    def _invoke_with_retry(self, **request: Any) -> ModelResponse:
        with _failure_noted():
            return super()._invoke_with_retry(**request)

    async def _ainvoke_with_retry(self, **request: Any) -> ModelResponse:
        with _failure_noted():
            return await super()._ainvoke_with_retry(**request)

    def _invoke_stream_with_retry(self, **request: Any) -> Iterator[ModelResponse]:
        with _failure_noted(), _not_empty() as watch:
            yield from map(watch, super()._invoke_stream_with_retry(**request))

    async def _ainvoke_stream_with_retry(self, **request: Any) -> AsyncIterator[ModelResponse]:
        with _failure_noted(), _not_empty() as watch:
            async for delta in super()._ainvoke_stream_with_retry(**request):
                yield watch(delta)

    def _parse_provider_response(self, response: Any, *args: Any, **kwargs: Any) -> ModelResponse:
        parsed = super()._parse_provider_response(response, *args, **kwargs)
        return _with_extras(parsed, response.choices[0], response.choices[0].message)

    def _parse_provider_response_delta(self, response_delta: Any) -> ModelResponse:
        parsed = super()._parse_provider_response_delta(response_delta)
        choices = response_delta.choices
        return _with_extras(parsed, choices[0], choices[0].delta) if choices else parsed

    @staticmethod
    def parse_tool_calls(tool_calls_data: list[Any]) -> list[dict[str, Any]]:
        """The wire has made each call whole. Agno would drop what a provider adds to one."""
        return [call.model_dump(exclude={"index"}) for call in tool_calls_data]

    def _format_all_messages(
        self, messages: list[Message], compress_tool_results: bool = False
    ) -> list[dict[str, Any]]:
        """Agno would also rewrite the ids of tool calls, in a form that Mistral refuses."""
        messages = normalize_tool_messages(messages)
        formatted = [self._format_message(message, compress_tool_results) for message in messages]
        if any(message.tool_calls for message in messages):
            for message, fields in zip(messages, formatted, strict=True):
                for name in _SENT_BACK:
                    if parts := (message.provider_data or {}).get(name):
                        fields[name] = "".join(parts) if isinstance(parts[0], str) else parts
        return formatted

    def get_request_params(self, *args: Any, **kwargs: Any) -> dict[str, Any]:
        """The instrumentor leaves the reply's schema and the tool choice out of the span."""
        params = super().get_request_params(*args, **kwargs)
        if "response_format" in params or "tool_choice" in params:
            shown = {name: params[name] for name in params if not re.match("tools|extra_", name)}
            get_current_span().set_attribute("llm.invocation_parameters", json.dumps(shown))
        return params

    def create_function_call_result(
        self, function_call: FunctionCall, *args: Any, **kwargs: Any
    ) -> Message:
        result = super().create_function_call_result(function_call, *args, **kwargs)
        if isinstance(result.content, str):
            result.content = storable(result.content)
        effects.finished(function_call, result)
        return result

    def get_function_call_to_run_from_tool_execution(
        self, *args: Any, **kwargs: Any
    ) -> FunctionCall:
        """A call that has been approved."""
        call = super().get_function_call_to_run_from_tool_execution(*args, **kwargs)
        effects.follow([call])
        return call

    def _format_tools(self, tools: Any) -> list[dict[str, Any]]:
        """Agno's own flags, such as requires_confirmation, mean nothing to a model."""
        formatted = super()._format_tools(tools)
        for tool in formatted:
            if function := tool.get("function"):
                wanted = ("name", "description", "parameters", "strict")
                tool["function"] = {key: function[key] for key in wanted if key in function}
        return formatted

    def get_function_calls_to_run(
        self,
        assistant_message: Message,
        messages: list[Message],
        functions: dict[str, Function] | None = None,
    ) -> list[FunctionCall]:
        """Cap the tool loop, which tool_call_limit does not end, and answer broken calls."""
        turn = current_turn() or OpenTurn()  # outside a turn, nothing counts the rounds
        turn.tool_rounds += 1
        with _failure_noted():
            _stop_if_out_of_rounds(turn)
        one_only = (self.request_params or {}).get("parallel_tool_calls") is False
        if one_only and assistant_message.tool_calls and assistant_message.tool_calls[1:]:
            del assistant_message.tool_calls[1:]
            turn.notes.append("The model asked for several tools at once. Only the first was kept.")
        sound = []
        for call in assistant_message.tool_calls or []:
            if problem := _mend(call["function"], functions or {}):
                turn.notes.append(f"The model made a broken tool call, and was told: {problem}")
                messages.append(Message(role="tool", tool_call_id=call["id"], content=problem))
            else:
                sound.append(call)
        only_sound = Message(role="assistant", tool_calls=sound)
        calls = super().get_function_calls_to_run(only_sound, messages, functions)
        effects.follow(calls)
        return calls


def _with_extras(parsed: ModelResponse, choice: Any, message: Any) -> ModelResponse:
    """Agno drops the finish reason. It adds up the lists in provider_data, and stores them."""
    extras = {name: getattr(message, name, None) for name in _SENT_BACK}
    kept = {name: [v] if isinstance(v, str) else v for name, v in extras.items() if v is not None}
    parsed.provider_data = (parsed.provider_data or {}) | kept
    if choice.finish_reason:
        parsed.provider_data["finish_reason"] = choice.finish_reason
        get_current_span().set_attribute("llm.finish_reason", choice.finish_reason)
    return parsed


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


def _with_arguments_as_sent(make_call: Callable[..., Any], _: Any, args: Any, options: Any) -> Any:
    """Agno turns the strings "true", "false", "none" and "null" into other types."""
    call, arguments = make_call(*args, **options), options.get("arguments")
    if call and call.arguments and arguments:
        with suppress(ValueError):
            call.arguments = json.loads(arguments)
    return call


patch("a tool gets its arguments as they were sent", _with_arguments_as_sent)


def _stop_if_out_of_rounds(turn: OpenTurn) -> None:
    if turn.tool_rounds > turn.max_tool_rounds:
        raise TurnFailed(
            f"Stopped: no answer after {turn.max_tool_rounds} rounds of tool calls. "
            "Ask in other words, or raise max_tool_rounds."
        )


@contextmanager
def _failure_noted() -> Iterator[None]:
    """Agno's run() does not raise: it returns the error's text as if the model had said it."""
    if turn := current_turn():
        turn.stop_if_failed()
    try:
        if turn and effects.in_a_tool.get():  # or each sub-agent that waits would cost a request
            _stop_if_out_of_rounds(turn)
        yield
    except (Exception, KeyboardInterrupt) as error:
        if turn and effects.in_a_tool.get() and not is_cancellation(error):
            # What a sub-agent's failure means is for the tool that ran it to say.
            reason = one_line(redacted(str(error), words_too=True), 200)
            turn.notes.append(f"An agent inside a tool failed: {reason}")
        else:
            fail_the_turn(error)
        raise


@contextmanager
def _not_empty() -> Iterator[Any]:
    """Yields a function to pass each delta through. Agno would store a reply with no words."""
    reason, has_words = "", False

    def watch(delta: ModelResponse) -> ModelResponse:
        nonlocal reason, has_words
        reason = (delta.provider_data or {}).get("finish_reason", reason)
        has_words = has_words or bool((delta.content or "").strip() or delta.tool_calls)
        return delta

    yield watch
    if not has_words:
        raise TurnFailed(f"The model's reply was empty (it stopped with {reason}). Try again.")
