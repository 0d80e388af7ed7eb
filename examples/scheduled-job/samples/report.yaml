apiVersion: example.com/v1
kind: ScheduledJob
metadata:
  name: report
spec:
  schedule: 0 3 * * *
  image: example.com/report:1
---
apiVersion: example.com/v2
kind: ScheduledJob
metadata:
  name: report
spec:
  schedule: { minute: "30", hour: "6", weekday: "1-5" }
  timeZone: Europe/Berlin
  image: example.com/report:1
