"""Starting a flow, and finishing its steps. Each change locks the flow first, and is safe to repeat."""

from collections import Counter
from collections.abc import Collection, Mapping

from outbox.domain.errors import DuplicateTaskError, InvalidFlowError, NotFoundError
from outbox.domain.flow import Flow, encode_result, no_such_flow
from outbox.domain.ports import Entry, FlowRepository, MessageRepository, StepLink
from outbox.domain.status import TRANSITIONS, UNFINISHED, Role, Status
from outbox.domain.text import check_name, error_text


async def start(
    flows: FlowRepository,
    messages: MessageRepository,
    flow: Flow,
    ambient: Mapping[str, str] | None,
    role: Role = Role.PLAIN,
) -> bool:
    """Insert the whole graph. Every step carries the `ambient` headers."""
    if not isinstance(flow, Flow):
        raise InvalidFlowError(f"expected a Flow, not {type(flow).__name__}")
    if (rival := await flows.insert_flow(flow, role)) is not None:
        if rival != flow.fingerprint():
            raise DuplicateTaskError(
                f"flow id {flow.flow_id!r} is taken by another flow: give this one its own"
            )
        return False
    entries = []
    for step in flow.steps:
        ours = {"flow-id": flow.flow_id, "flow-step": step.name}
        headers = {**(ambient or {}), **(step.message.headers or {}), **ours}
        entries.append(Entry(step.message, flow.task_id(step.name), headers, Role.STEP, bool(step.after)))
    stored = await messages.insert(entries)
    if len(stored) < len(entries):
        await messages.remove(stored)
        await flows.remove_flow(flow.flow_id)
        taken = min({entry.task_id for entry in entries}.difference(stored))
        raise DuplicateTaskError(f"a step's task id, {taken!r}, is taken: give the flow another id")
    await flows.insert_steps(flow)
    return True


async def acknowledge(flows: FlowRepository, results: Mapping[str, str | None]) -> set[str]:
    """The relay's hook for steps that it sent. Returns those to offer again, as their flows are locked."""
    steps = await flows.find_steps(results)
    locked = await flows.lock_flows({step.flow_id for step in steps}, wait=False)
    ours = [step for step in steps if step.flow_id in locked]
    statuses = await flows.lock_steps([step.task_id for step in ours])
    sent = [step for step in ours if statuses.get(step.task_id) is Status.PENDING]
    await flows.await_reports([step.task_id for step in sent if step.reports])
    await _finish(flows, [step for step in sent if not step.reports], results)
    return {step.task_id for step in steps if step.flow_id not in locked}


async def complete(flows: FlowRepository, task_id: str, result: object) -> bool:
    encoded = encode_result(result)
    step = await _reporting_step(flows, task_id, "complete")
    if step is not None:
        await _finish(flows, [step], {task_id: encoded})
    return step is not None


async def fail(flows: FlowRepository, task_id: str, reason: str) -> bool:
    step = await _reporting_step(flows, task_id, "fail")
    if step is not None:
        await flows.fail(task_id, error_text(f"its consumer reported: {reason}"))
    return step is not None


async def cancel_steps(
    flows: FlowRepository, ids: Collection[str], among: Collection[Status] = UNFINISHED
) -> int:
    """Cancel these steps, and every step that could only run after one of them. Returns how many in all."""
    await flows.lock_flows({step.flow_id for step in await flows.find_steps(ids)}, wait=True)
    cancelled: list[str] = []
    while ids := [task_id for task_id, status in (await flows.lock_steps(ids)).items() if status in among]:
        await flows.cancel(ids)
        cancelled += ids
        ids = await flows.children(ids)
    await flows.count_down_flows(
        Counter(s.flow_id for s in await flows.find_steps(cancelled)), cancelled=True
    )
    return len(cancelled)


async def cancel_flow(flows: FlowRepository, flow_id: str) -> int:
    check_name("flow_id", flow_id)
    if not (ids := await flows.step_ids(flow_id)):
        raise no_such_flow(flow_id)
    return await cancel_steps(flows, ids)


async def _reporting_step(flows: FlowRepository, task_id: str, transition: str) -> StepLink | None:
    """The step, locked, or None if its status does not allow the transition."""
    check_name("task_id", task_id)
    steps = await flows.find_steps([task_id])
    if not (steps and steps[0].reports):
        raise NotFoundError(f"{task_id!r} is not a step with reports=True, or its flow is past its retention")
    await flows.lock_flows([steps[0].flow_id], wait=True)
    status = (await flows.lock_steps([task_id])).get(task_id)
    return steps[0] if status in TRANSITIONS[transition].before else None


async def _finish(flows: FlowRepository, steps: list[StepLink], results: Mapping[str, str | None]) -> None:
    finished = {step.task_id: results[step.task_id] for step in steps}
    await flows.complete(finished)
    await flows.count_down_steps(await flows.children(finished))
    await flows.count_down_flows(Counter(step.flow_id for step in steps), cancelled=False)
