"""Structured logs: one JSON object a line, with the keys that Karpenter uses."""

import logging
import sys

import structlog
from structlog.typing import EventDict, Processor, WrappedLogger


def configure_logging(service: str, level: str) -> None:
    def label(_: WrappedLogger, method: str, entry: EventDict) -> EventDict:
        return {"level": method.replace("exception", "error").upper(), "logger": service, **entry}

    processors: list[Processor] = [
        label,
        structlog.processors.TimeStamper("iso", key="time"),
        structlog.processors.format_exc_info,
        structlog.processors.EventRenamer("message"),
        structlog.processors.JSONRenderer(default=str),
    ]
    structlog.configure(
        processors=processors,
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=structlog.WriteLoggerFactory(),
        cache_logger_on_first_use=True,
    )
    libraries = logging.StreamHandler(sys.stdout)
    libraries.setFormatter(
        structlog.stdlib.ProcessorFormatter(
            processors=[structlog.stdlib.ProcessorFormatter.remove_processors_meta, *processors]
        )
    )
    logging.basicConfig(handlers=[libraries], level=logging.WARNING, force=True)
