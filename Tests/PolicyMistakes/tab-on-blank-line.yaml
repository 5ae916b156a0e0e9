upstreams:
  api: http://127.0.0.1:9000
	
apps: {}
# expect: 3:1: this blank line holds a tab
