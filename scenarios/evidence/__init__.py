"""Tables of results: their forms, and the questions that their rows make up."""

from scenarios.evidence.completed import Completed, completed_studies
from scenarios.evidence.questions import Questions, ask
from scenarios.evidence.studies import Dropped, Studies

__all__ = ["Completed", "Dropped", "Questions", "Studies", "ask", "completed_studies"]
