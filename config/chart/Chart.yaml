apiVersion: v2
name: tain
description: Mirrors Kafka clusters; replaces MirrorMaker 2 and the Connect cluster under it
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.27.0-0"
