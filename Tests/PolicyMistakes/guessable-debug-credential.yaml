upstreams: {api: "http://127.0.0.1:9000"}
routes: [{path: /a}]
apps: {shop: {debug: [{name: ci, expires: 2099-01-01, sha256: f2ca1bb6c7e907d06dafe4687e579fce76b37e4e93b7605022da52e6ccc26fd2}]}}
# expect: anyone can guess
