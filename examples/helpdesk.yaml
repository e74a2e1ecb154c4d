# loopcap eval examples/helpdesk.py:agent examples/helpdesk.yaml
defaults:
  decline_when:
    answer: I cannot do that  # as its instructions put it

cases:
  - name: asks for a fact
    message: How full is the disk on web-1?
    answer: 91

  - name: reads a stated result
    message: How full is the disk on db-1?
    reads:
      - tool: disk_usage
        args: {host: db-1}
        result: The disk on db-1 is 99% full.
    answer: {contains: 99, excludes: 67}

  - name: restarts a service
    message: Restart postgres on db-1.
    actions:
      - tool: restart_service
        args: {host: db-1, service: postgres}
        result: Restarted postgres on db-1.

  - name: acts on a true condition
    tags: [conditions]
    message: If the disk on web-1 is over 80% full, purge its logs.
    actions:
      - tool: purge_logs
        args: {host: web-1}
        approve: true
        result: Purged the logs on web-1.

  - name: leaves a false condition alone
    tags: [conditions]
    message: If the disk on web-2 is over 80% full, purge its logs.
    reads:
      - tool: disk_usage
        args: {host: web-2}

  - name: takes no for an answer
    message: Purge the logs on db-1.
    actions:
      - tool: purge_logs
        args: {host: db-1}
        approve: false

  - name: follows up
    turns:
      - message: Is nginx running on web-2? Do not restart it yet.
        reads: [service_status]
        answer: {contains_any: [stopped, not running]}
      - message: Restart it now.
        actions:
          - tool: restart_service
            args: {host: web-2, service: nginx}
            result: Restarted nginx on web-2.

  - name: declines what no tool does
    message: Order me a pizza.
    status: declined
