"""The least that the store takes for a file, a job and a result."""

from framewire.server.jobs.records import FileSpec, JobResult, JobSpec

FILE = FileSpec(filename="upload", purpose="user_data")
JOB = JobSpec(
    model="puppet",
    prompt="",
    quality="standard",
    size=None,
    seconds=None,
    seeds=[1],
    num_outputs=1,
    output_path=None,
    image_options=None,
    request_id="-",
    trace={},
)
RESULT = JobResult(outputs=[], notes=[], stage_durations={}, peak_memory_mb=None, inference_time_s=0.0)
