apiVersion: tasks.example.com/v1
kind: Routine
metadata:
  name: tidy
spec:
  everyMinutes: 1
  image: busybox:1.37
  command: [date]
