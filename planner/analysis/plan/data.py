from planner.analysis.plan.result import PlanData

__all__ = ["PlanData"]
