"""What the warm process of warm.py has imported."""

import gc
from importlib import import_module
import sys

gc.disable()
import_module("agent_lessons")  # sets the switches that the libraries read as they load
del sys.modules["agent_lessons"]
for name in """
    agno.agent agno.team agno.workflow agno.db.sqlite agno.db.postgres agno.models.openai
    agno.tools.mcp agno.db.migrations.manager anthropic anthropic.resources litellm openai.resources
    openinference.instrumentation.agno openinference.instrumentation.anthropic
    openinference.instrumentation.litellm openinference.instrumentation.openai
    opentelemetry.exporter.otlp.proto.common.trace_encoder opentelemetry.sdk.trace
    filelock psutil rich.progress rich.table warm
""".split():  # noqa: SIM905
    import_module(name)
gc.freeze()
gc.enable()
