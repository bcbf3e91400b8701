package limiter

func QueuesInUse() int { return int(queues.count.Load()) }
