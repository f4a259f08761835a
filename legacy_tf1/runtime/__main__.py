"""The process of `lockstep run` and `lockstep audit`. Its first argument is the job, as JSON."""

import sys

if __name__ == "__main__":
    del sys.path[0]  # This file's folder, whose modules would hide the script's.
    import json

    job = json.loads(sys.argv[1])
    if "audit" in job:
        from legacy_tf1.runtime.audit import print_audit

        print_audit(job["audit"], job["python"])
    else:
        from legacy_tf1.runtime.launching import launch

        launch(sys.argv[2:], **job)
