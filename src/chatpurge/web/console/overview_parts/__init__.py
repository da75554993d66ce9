"""The parts and pages with which on-call handles an incident. Their Japanese is in `incidents.po`."""

# Importing a module registers its pages.
from chatpurge.web.console.overview_parts import dead_letters, failures, trials

__all__ = ["dead_letters", "failures", "trials"]
