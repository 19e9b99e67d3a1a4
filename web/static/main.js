import { connect } from './api/connection.js'
import { h } from './kit/dom.js'
import { lostBanner, topBar } from './shell/frame.js'
import { startRouter } from './shell/router.js'

const main = h('main', { tabindex: -1 })
document.body.append(topBar(main), lostBanner(), main)
connect()
startRouter(main)
