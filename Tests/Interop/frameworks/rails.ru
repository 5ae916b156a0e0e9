# Rails' router, behind the middleware that Rails puts before it.
require "action_dispatch"

routes = ActionDispatch::Routing::RouteSet.new
guarded = ->(_) { [200, {}, ["guarded"]] }
routes.draw do
  post "/transfer", to: guarded
  delete "/items/:id", to: guarded
  mount guarded, at: "/graphql"
end

use Rack::MethodOverride
run routes
