"""The one workflow. It knows a thread's id and nothing of what is said there."""

from datetime import timedelta

from temporalio import workflow
from temporalio.common import RetryPolicy

ADVANCE = "loopcap.advance"
WAKE = "wake"
HEARTBEAT_TIMEOUT = timedelta(seconds=10)


# The sandbox would import loopcap again for each thread, to guard code that has no I/O to hide.
@workflow.defn(name="loopcap.thread", sandboxed=False)
class ThreadWorkflow:
    """Advances a thread until it is idle or waits for a person, then ends."""

    def __init__(self) -> None:
        self._woken = True

    @workflow.signal(name=WAKE)
    def wake(self) -> None:
        """Something came after `advance` may have had its last look.

        Temporal does not let a workflow end over a signal that it has not seen.
        """
        self._woken = True

    @workflow.run
    async def run(self, thread_id: str) -> None:
        while self._woken:
            if workflow.info().is_continue_as_new_suggested():
                workflow.continue_as_new(thread_id)
            self._woken = False
            await workflow.execute_activity(
                ADVANCE,
                thread_id,
                start_to_close_timeout=timedelta(days=1),  # The budget is what ends a run.
                heartbeat_timeout=HEARTBEAT_TIMEOUT,
                retry_policy=RetryPolicy(maximum_interval=timedelta(seconds=4)),
            )
